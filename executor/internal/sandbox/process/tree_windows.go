package process

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"
)

// A tree is a job object: a command's processes, which cannot leave it, and which end when its handle closes.
type tree struct{ handle windows.Handle }

func newTree() (tree, error) {
	handle, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return tree{}, err
	}
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	// A crash must not wait for someone to close a dialog that nobody sees.
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | windows.JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION
	if _, err = windows.SetInformationJobObject(handle, windows.JobObjectExtendedLimitInformation, uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits))); err != nil {
		_ = windows.CloseHandle(handle)
	}
	return tree{handle}, err
}

func (t tree) close() { _ = windows.CloseHandle(t.handle) }

// accounts is JOBOBJECT_BASIC_ACCOUNTING_INFORMATION. Times are in units of 100 ns.
type accounts struct {
	userTime, kernelTime, _, _ int64
	_, processes, running, _   uint32
}

// killedCode is what a shell reports after SIGKILL.
const killedCode = 137

// end kills all the processes, and waits until they are gone.
func (t tree) end() (a accounts, err error) {
	for limit := time.Now().Add(20 * time.Second); time.Now().Before(limit); time.Sleep(time.Millisecond) {
		err = errors.Join(windows.TerminateJobObject(t.handle, killedCode),
			windows.QueryInformationJobObject(t.handle, windows.JobObjectBasicAccountingInformation, uintptr(unsafe.Pointer(&a)), uint32(unsafe.Sizeof(a)), nil))
		if err != nil || a.running == 0 {
			return a, err
		}
	}
	return a, errors.New("a process does not end when it is killed")
}

// members returns the IDs of the first 1,000 processes.
func (t tree) members() []uintptr {
	list := &struct { // JOBOBJECT_BASIC_PROCESS_ID_LIST
		_, count uint32
		ids      [1000]uintptr
	}{}
	_ = windows.QueryInformationJobObject(t.handle, windows.JobObjectBasicProcessIdList, uintptr(unsafe.Pointer(list)), uint32(unsafe.Sizeof(*list)), nil) // a part will do
	return list.ids[:list.count]
}

// describe lists the processes, each below its parent.
func (t tree) describe() string {
	members := t.members()
	snapshot, err := windows.CreateToolhelp32Snapshot(windows.TH32CS_SNAPPROCESS, 0)
	if err != nil {
		return fmt.Sprintln(" ", members)
	}
	defer windows.CloseHandle(snapshot) //nolint:errcheck // it is valid
	children := map[uint32][]windows.ProcessEntry32{}
	entry := windows.ProcessEntry32{Size: uint32(unsafe.Sizeof(windows.ProcessEntry32{}))}
	for err = windows.Process32First(snapshot, &entry); err == nil; err = windows.Process32Next(snapshot, &entry) {
		parent := entry.ParentProcessID
		if !slices.Contains(members, uintptr(parent)) {
			parent = 0
		}
		if slices.Contains(members, uintptr(entry.ProcessID)) {
			children[parent] = append(children[parent], entry)
		}
	}
	var text strings.Builder
	var list func(parent uint32, indent string)
	list = func(parent uint32, indent string) {
		for _, p := range children[parent] {
			fmt.Fprintf(&text, "%s%d %s, %d threads\n", indent, p.ProcessID, windows.UTF16ToString(p.ExeFile[:]), p.Threads)
			list(p.ProcessID, indent+"  ")
		}
	}
	list(0, "  ")
	return text.String()
}
