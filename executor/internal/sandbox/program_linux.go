package sandbox

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"io"
	"strings"

	"github.com/tq/tq/internal/access"
)

// maxInterpreters is the longest chain that the kernel follows, with the loader.
const maxInterpreters = 6

// A programCache remembers the interpreter of each version of a host's program.
type programCache map[programVersion]string

type programVersion struct {
	path string
	state
}

// executed records a program, and the interpreters that the kernel opens for it
// with no call to show for it. resolve follows a path from the working folder.
func (t *tree) executed(n *node, resolve func(path string) *node) {
	for range maxInterpreters {
		t.note(n, access.Exec)
		if n == nil || !n.now.isFile() || n.now.mode&0o111 == 0 {
			return
		}
		version := programVersion{n.path, n.now}
		interpreter, known := t.programs[version]
		if !known {
			file, err := t.openNode(n, 0)
			if err != nil {
				t.lack("cannot read the program " + n.path + ": " + err.Error())
				return
			}
			interpreter = interpreterOf(file)
			file.Close()
			if n.zone == zoneHost {
				t.programs[version] = interpreter
			}
		}
		if interpreter == "" {
			return
		}
		n = resolve(interpreter)
	}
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
