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
type interpreterCache map[programVersion]interpreter

type programVersion struct {
	path  string
	state state
}

// An interpreter is the program on a #! line, or a 64-bit ELF file's loader. It is zero if there is none.
type interpreter struct {
	path     string
	ofScript bool
}

func interpreterOf(file io.ReaderAt) interpreter {
	head := make([]byte, 256) // the kernel reads no more of a script
	n, _ := file.ReadAt(head, 0)
	if line, ok := bytes.CutPrefix(head[:n], []byte("#!")); ok {
		name := strings.TrimLeft(string(line), " \t")
		return interpreter{name[:strings.IndexAny(name+"\n", " \t\n\x00")], true}
	}
	// debug/elf's reader would also load the sections, and fail on ones that the kernel ignores.
	var header elf.Header64
	_, err := binary.Decode(head[:n], binary.NativeEndian, &header)
	if err != nil || !bytes.HasPrefix(head, []byte(elf.ELFMAG)) || elf.Class(head[elf.EI_CLASS]) != elf.ELFCLASS64 {
		return interpreter{}
	}
	segments := make([]elf.Prog64, header.Phnum)
	if binary.Read(io.NewSectionReader(file, int64(header.Phoff), 64<<10), binary.NativeEndian, segments) != nil {
		return interpreter{}
	}
	for _, segment := range segments {
		if elf.ProgType(segment.Type) == elf.PT_INTERP {
			name := make([]byte, min(segment.Filesz, 4096))
			n, _ := file.ReadAt(name, int64(segment.Off))
			name, _, _ = bytes.Cut(name[:n], []byte{0})
			return interpreter{path: string(name)}
		}
	}
	return interpreter{}
}
