package readset

import (
	"bytes"
	"errors"
	"slices"
	"testing"

	"github.com/tq/tq/cas"
)

func sampleReads() Set {
	return New([]Read{
		{Kind: File, Path: "a:b/\xff", Value: Absent}, {Kind: File, Path: ".", Listing: true, Value: "fa/d\xfe/"},
		{Kind: Host, Path: "/opt/x", Value: Folder}, {Kind: Program, Path: "make"}, {Kind: How, Path: InPlace, Value: "yes"},
	})
}

func TestReadSetKeepsAnyNameAndRefusesBadOnes(t *testing.T) {
	if back, err := Parse(sampleReads().Encode()); err != nil || !slices.Equal(back, sampleReads()) {
		t.Errorf("got %v, %v", back, err)
	}
	for _, read := range []Read{
		{Kind: File, Path: "../x"}, {Kind: File, Path: "/x"}, {Kind: File, Path: "a//b"}, {Kind: File}, {Kind: Host, Path: "x"},
		{Kind: Above, Path: ".."}, {Kind: Program, Path: "a/b"}, {Kind: "new", Path: "x"},
	} {
		if _, err := Parse(Set{read}.Encode()); !errors.Is(err, cas.ErrDamaged) {
			t.Errorf("%v: got %v", read, err)
		}
	}
}

func FuzzParseReadSet(f *testing.F) {
	f.Add(sampleReads().Encode())
	f.Fuzz(func(t *testing.T, data []byte) {
		reads, err := Parse(data)
		if err != nil {
			return
		}
		if back, err := Parse(reads.Encode()); err != nil || !slices.Equal(back, reads) {
			t.Fatalf("%v came back as %v, %v", reads, back, err)
		}
	})
}

func TestShapeIgnoresValuesAndOrder(t *testing.T) {
	one := New([]Read{{Kind: File, Path: "a", Value: Absent}, File.ListingOf(".")})
	other := New([]Read{File.ListingOf("."), {Kind: File, Path: "a", Value: Folder}, File.Of("a")})
	if one.Shape() != other.Shape() || bytes.Equal(one.Encode(), other.Encode()) {
		t.Errorf("%v and %v should have one shape and two encodings", one, other)
	}
	if unlisted := New([]Read{File.Of("a"), File.Of(".")}); unlisted.Shape() == one.Shape() {
		t.Error("a listing has the shape of a plain read")
	}
}
