package observe

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"io"
	"strings"
)

// maxInterpreters is the longest chain that the kernel follows, with the loader.
const maxInterpreters = 6

// An interpreterCache remembers the interpreters of the host's programs from one command to the next.
type interpreterCache map[programVersion]string

type programVersion struct {
	path  string
	state state
}

// interpreterOf returns the program on a #! line, or a 64-bit ELF file's loader.
func interpreterOf(file io.ReaderAt) string {
	head := make([]byte, 256) // the kernel reads no more of a script
	n, _ := file.ReadAt(head, 0)
	if line, ok := bytes.CutPrefix(head[:n], []byte("#!")); ok {
		name := strings.TrimLeft(string(line), " \t")
		return name[:strings.IndexAny(name+"\n", " \t\n\x00")]
	}
	// debug/elf's reader would also load the sections, and fail on ones that the kernel ignores.
	var header elf.Header64
	_, err := binary.Decode(head[:n], binary.NativeEndian, &header)
	if err != nil || !bytes.HasPrefix(head, []byte(elf.ELFMAG)) || elf.Class(head[elf.EI_CLASS]) != elf.ELFCLASS64 {
		return ""
	}
	segments := make([]elf.Prog64, header.Phnum)
	if binary.Read(io.NewSectionReader(file, int64(header.Phoff), 64<<10), binary.NativeEndian, segments) != nil {
		return ""
	}
	for _, segment := range segments {
		if elf.ProgType(segment.Type) == elf.PT_INTERP {
			name := make([]byte, min(segment.Filesz, 4096))
			n, _ := file.ReadAt(name, int64(segment.Off))
			name, _, _ = bytes.Cut(name[:n], []byte{0})
			return string(name)
		}
	}
	return ""
}
