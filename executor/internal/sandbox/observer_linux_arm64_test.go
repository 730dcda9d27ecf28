package sandbox

import (
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/tq/tq/internal/testenv"
)

func init() {
	roles["tagged pointer"] = func([]string) error {
		runtime.LockOSThread() // the setting is the thread's own
		check(unix.Prctl(unix.PR_SET_TAGGED_ADDR_CTRL, unix.PR_TAGGED_ADDR_ENABLE, 0, 0, 0))
		name := must(unix.Mmap(-1, 0, 2, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON))
		name[0] = 'f'
		here := unix.AT_FDCWD
		if _, _, errno := unix.Syscall(unix.SYS_OPENAT, uintptr(here), uintptr(unsafe.Pointer(&name[0]))|0x5a<<56, unix.O_RDONLY); errno != 0 {
			return fmt.Errorf("open: %w", errno)
		}
		return nil
	}
}

// HWASan and memory tagging put a tag in a pointer's top byte, which the kernel ignores.
func TestPathBehindATaggedPointer(t *testing.T) {
	observedBothWays(t, func(b *bench) {
		b.write("f=x")
		b.equal("uses", b.pass(b.role("tagged pointer")).uses(), "f:r")
	})
}

// arm32Program returns a 32-bit program that exits with 7. An arm64 compiler cannot make one.
func arm32Program() []byte {
	type program struct {
		elf.Header32
		Segment elf.Prog32
		Code    [3]uint32
	}
	const base, eabi5 = 0x10000, 0x5000000
	var p program
	size := uint32(unsafe.Sizeof(p))
	p.Header32 = elf.Header32{
		Ident: [elf.EI_NIDENT]byte{0x7f, 'E', 'L', 'F', byte(elf.ELFCLASS32), byte(elf.ELFDATA2LSB), byte(elf.EV_CURRENT)},
		Type:  uint16(elf.ET_EXEC), Machine: uint16(elf.EM_ARM), Version: uint32(elf.EV_CURRENT), Flags: eabi5,
		Entry: base + uint32(unsafe.Offsetof(p.Code)), Ehsize: uint16(unsafe.Sizeof(p.Header32)),
		Phoff: uint32(unsafe.Offsetof(p.Segment)), Phentsize: uint16(unsafe.Sizeof(p.Segment)), Phnum: 1,
	}
	p.Segment = elf.Prog32{Type: uint32(elf.PT_LOAD), Vaddr: base, Filesz: size, Memsz: size, Flags: uint32(elf.PF_R | elf.PF_X), Align: base}
	p.Code = [3]uint32{
		0xe3a00007, // mov r0, #7
		0xe3a07001, // mov r7, #1, the number of exit
		0xef000000, // svc #0
	}
	return must(binary.Append(nil, binary.LittleEndian, p))
}

func TestArm32ProgramEscapesTheObserver(t *testing.T) {
	observedBothWays(t, func(b *bench) {
		b.write("foreign=" + string(arm32Program()))
		check(os.Chmod(b.root+"/foreign", 0o755))
		if err := exec.Command(b.root + "/foreign").Run(); errors.Is(err, unix.ENOEXEC) {
			testenv.Skip(b, "this processor runs no 32-bit programs")
		}
		o := b.run(b.shell("./foreign"))
		b.equal("exit", o.ExitCode, 7)
		b.contains(o.Incomplete, "foreign makes the system calls of another architecture")
	})
}
