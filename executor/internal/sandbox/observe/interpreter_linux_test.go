package observe

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"strings"
	"testing"
)

func TestInterpreterOf(t *testing.T) {
	const loader = "/lib/ld.so"
	var program bytes.Buffer
	header := elf.Header64{Phoff: 64, Phnum: 2}
	copy(header.Ident[:], elf.ELFMAG+"\x02")
	segments := []elf.Prog64{{Type: uint32(elf.PT_LOAD)}, {Type: uint32(elf.PT_INTERP), Off: 64 + 2*56, Filesz: uint64(len(loader) + 1)}}
	for _, part := range []any{header, segments, []byte(loader + "\x00more")} {
		if err := binary.Write(&program, binary.NativeEndian, part); err != nil {
			t.Fatal(err)
		}
	}
	for content, want := range map[string]string{
		"#!/bin/sh\necho":            "/bin/sh",
		"#! \t/usr/bin/env python\n": "/usr/bin/env",
		"#!relative":                 "relative",
		"#!\n/bin/sh":                "",
		"echo #!/bin/sh":             "",
		"":                           "",
		program.String():             loader,
		program.String()[:100]:       "",
	} {
		if got := interpreterOf(strings.NewReader(content)).path; got != want {
			t.Errorf("%q: got %q, want %q", content, got, want)
		}
	}
}

func FuzzInterpreterOf(f *testing.F) {
	f.Add("#! /bin/sh -e\n")
	f.Add(elf.ELFMAG + "\x02" + strings.Repeat("\x01\x00", 100))
	f.Fuzz(func(t *testing.T, content string) {
		if name := interpreterOf(strings.NewReader(content)).path; !strings.Contains(content, name) || strings.Contains(name, "\x00") {
			t.Errorf("found %q", name)
		}
	})
}
