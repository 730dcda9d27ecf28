package process

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"unicode/utf16"
	"unsafe"

	"golang.org/x/sys/windows"
	"golang.org/x/term"

	"github.com/tq/tq/internal/command"
	"github.com/tq/tq/internal/fsutil"
	"github.com/tq/tq/internal/hostpath"
)

const (
	attributeJobList = 0x2000d // PROC_THREAD_ATTRIBUTE_JOB_LIST
	maxFolder        = 258     // the longest that a process can start in, whatever the settings for long paths
)

func (j *Job) onConsole() bool { return j.Stdin != nil && term.IsTerminal(int(j.Stdin.Fd())) }

func (j *Job) resolve(dir string) (s command.Start, err error) {
	switch {
	case !fsutil.IsFolder(dir):
		return s, fmt.Errorf("cannot enter the folder %s", j.Dir)
	case len(utf16.Encode([]rune(dir))) > maxFolder:
		return s, fmt.Errorf("the path of the folder %s is too long for Windows to start a program in; move the checkout to a shorter one", j.Dir)
	case j.Self:
		return command.ResolveSelf(j.Env, j.Args)
	}
	if s, err = command.Resolve(dir, j.Env, j.Args); errors.Is(err, exec.ErrNotFound) {
		err = fmt.Errorf("%s: %w", j.Args[0], errNotFound)
	}
	return s, err
}

// start makes the process within the job object, so that tq's death at any moment leaves nothing behind.
func (j *Job) start(all tree, dir string) (leader windows.ProcessInformation, err error) {
	s, err := j.resolve(dir)
	if err != nil {
		return leader, err
	}
	streams, err := j.inheritable()
	for _, stream := range streams {
		defer windows.CloseHandle(stream) //nolint:errcheck // it is a copy
	}
	if err != nil {
		return leader, err
	}
	attributes, err := windows.NewProcThreadAttributeList(2)
	if err != nil {
		return leader, err
	}
	defer attributes.Delete()
	program, programErr := windows.UTF16PtrFromString(s.Program)
	line, lineErr := windows.UTF16PtrFromString(s.Line)
	folder, folderErr := windows.UTF16PtrFromString(hostpath.Native(dir))
	err = errors.Join(programErr, lineErr, folderErr,
		attributes.Update(windows.PROC_THREAD_ATTRIBUTE_HANDLE_LIST, unsafe.Pointer(&streams[0]), uintptr(len(streams))*unsafe.Sizeof(streams[0])),
		attributes.Update(attributeJobList, unsafe.Pointer(&all.handle), unsafe.Sizeof(all.handle)))
	if err != nil {
		return leader, err
	}
	info := &windows.StartupInfoEx{ProcThreadAttributeList: attributes.List()}
	info.Cb, info.Flags = uint32(unsafe.Sizeof(*info)), windows.STARTF_USESTDHANDLES
	info.StdInput, info.StdOutput, info.StdErr = streams[0], streams[1], streams[2]
	if j.Desktop != nil {
		info.Desktop = j.Desktop.name
	}
	flags := uint32(windows.CREATE_UNICODE_ENVIRONMENT | windows.EXTENDED_STARTUPINFO_PRESENT)
	if !j.onConsole() {
		flags |= windows.CREATE_NEW_PROCESS_GROUP // Ctrl-C then reaches only tq, which stops the command
	}
	env := utf16.Encode([]rune(strings.Join(s.Env, "\x00") + "\x00\x00"))
	if err := windows.CreateProcess(program, line, nil, nil, true, flags, &env[0], folder, &info.StartupInfo, &leader); err != nil {
		return leader, fmt.Errorf("%s: %w", j.Args[0], err)
	}
	_ = windows.CloseHandle(leader.Thread)
	return leader, nil
}

// inheritable returns copies of the three standard streams that a child can have.
func (j *Job) inheritable() (copies []windows.Handle, err error) {
	stdin := j.Stdin
	if stdin == nil {
		if stdin, err = os.Open(os.DevNull); err != nil {
			return nil, err
		}
		defer stdin.Close()
	}
	self := windows.CurrentProcess()
	for _, file := range []*os.File{stdin, j.Stdout, j.Stderr} {
		var handle windows.Handle
		if err := windows.DuplicateHandle(self, windows.Handle(file.Fd()), self, &handle, 0, true, windows.DUPLICATE_SAME_ACCESS); err != nil {
			return copies, err
		}
		copies = append(copies, handle)
	}
	return copies, nil
}
