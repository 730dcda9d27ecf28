package process

import (
	"fmt"
	"math/rand/v2"
	"unsafe"

	"golang.org/x/sys/windows"
)

var user32 = windows.NewLazySystemDLL("user32.dll")

// A Desktop holds a command's windows, where they never take the user's focus.
type Desktop struct {
	name   *uint16
	handle uintptr
}

// NewDesktop makes one that is not shown.
func NewDesktop() (*Desktop, error) {
	name := windows.StringToUTF16Ptr(fmt.Sprintf("tq-%x", rand.Uint64()))
	handle, _, err := user32.NewProc("CreateDesktopW").Call(uintptr(unsafe.Pointer(name)), 0, 0, 0, windows.GENERIC_ALL, 0)
	if handle == 0 {
		return nil, err
	}
	return &Desktop{name, handle}, nil
}

// Close ends the desktop, once no process uses it.
func (d *Desktop) Close() { _, _, _ = user32.NewProc("CloseDesktop").Call(d.handle) }
