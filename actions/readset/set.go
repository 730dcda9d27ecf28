package readset

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	repb "github.com/bazelbuild/remote-apis/build/bazel/remote/execution/v2"
	"google.golang.org/protobuf/proto"

	"github.com/tq/tq/actions/internal/wire"
	"github.com/tq/tq/cas"
)

// A Set is sorted, and names nothing twice. It is stored as a Platform message, with a property for each read.
type Set []Read

const listingSuffix = " listing"

func nameOf(r Read) string {
	if r.Listing {
		return string(r.Kind) + listingSuffix + ":" + r.Path
	}
	return string(r.Kind) + ":" + r.Path
}

func compare(a, b Read) int {
	order := cmp.Or(strings.Compare(string(a.Kind), string(b.Kind)), strings.Compare(a.Path, b.Path))
	if order != 0 || a.Listing == b.Listing {
		return order
	}
	if a.Listing {
		return 1
	}
	return -1
}

// New sorts reads in place. Of two with one subject it keeps the first.
func New(reads []Read) Set {
	slices.SortStableFunc(reads, compare)
	return slices.CompactFunc(reads, func(a, b Read) bool { return compare(a, b) == 0 })
}

// Find returns the read that has the same subject.
func (s Set) Find(subject Read) (Read, bool) {
	if i, found := slices.BinarySearchFunc(s, subject, compare); found {
		return s[i], true
	}
	return Read{}, false
}

// Ran reports whether the step ran in one of the ways that How names.
func (s Set) Ran(how string) bool {
	_, found := s.Find(How.Of(how))
	return found
}

// Shape names what the set reads, whatever it found.
func (s Set) Shape() string {
	hash := sha256.New()
	for _, read := range s {
		hash.Write([]byte(nameOf(read) + "\x00"))
	}
	return hex.EncodeToString(hash.Sum(nil)[:16])
}

// Encode returns the stored form.
func (s Set) Encode() []byte {
	properties := make([]repb.Platform_Property, len(s))
	message := &repb.Platform{Properties: make([]*repb.Platform_Property, len(s))}
	for i, read := range s {
		properties[i].Name, properties[i].Value = wire.Text(nameOf(read)), wire.Text(read.Value)
		message.Properties[i] = &properties[i]
	}
	return wire.Marshal(message)
}

// Parse reads a set that need not be trusted.
func Parse(data []byte) (Set, error) {
	var message repb.Platform
	if err := proto.Unmarshal(data, &message); err != nil {
		return nil, fmt.Errorf("read set is %w: %w", cas.ErrDamaged, err)
	}
	reads := make([]Read, len(message.GetProperties()))
	for i, property := range message.GetProperties() {
		kind, path, _ := strings.Cut(wire.FromText(property.GetName()), ":")
		kind, listing := strings.CutSuffix(kind, listingSuffix)
		reads[i] = Read{Kind(kind), listing, path, wire.FromText(property.GetValue())}
		if !reads[i].Valid() {
			return nil, fmt.Errorf("read set is %w: it names %.80q", cas.ErrDamaged, property.GetName())
		}
	}
	return New(reads), nil
}

// AsksGit reports whether a value in the set comes from running git, and so rests on no file that tq knows.
func (s Set) AsksGit() bool {
	return slices.ContainsFunc(s, func(r Read) bool { return r.Kind == Git && r.Path != GitPlace || r.Subject() == View.Of(Repository) })
}
