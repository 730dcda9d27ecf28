package windowstest

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"strings"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"
)

// runTool is the main of tool.exe, a copy of the test binary that steps run.
func runTool(verb string, args []string) error {
	switch verb {
	case "args":
		fmt.Printf("%q\n", args)
	case "env":
		for _, name := range args {
			fmt.Printf("%s=%s\n", name, os.Getenv(name))
		}
	case "copy":
		data, err := os.ReadFile(args[0])
		if err != nil {
			return err
		}
		return runTool("write", []string{args[1], string(data)})
	case "write":
		if i := strings.LastIndexByte(args[0], '/'); i > 0 {
			_ = os.MkdirAll(args[0][:i], 0o777)
		}
		return os.WriteFile(args[0], []byte(args[1]), 0o666)
	case "run":
		cmd := exec.Command(args[0], args[1:]...)
		cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
		return cmd.Run()
	case "spawn": // leaves a child that nobody waits for, once that has written its ID
		self, _ := os.Executable()
		child := exec.Command(self, "hang", args[0])
		child.SysProcAttr = &windows.SysProcAttr{CreationFlags: windows.DETACHED_PROCESS}
		if err := child.Start(); err != nil {
			return err
		}
		for _, err := os.Stat(args[0]); err != nil; _, err = os.Stat(args[0]) {
			time.Sleep(pollInterval)
		}
	case "hang":
		signal.Notify(make(chan os.Signal, 1), os.Interrupt)
		if err := os.WriteFile(args[0]+".new", []byte(strconv.Itoa(os.Getpid())), 0o666); err != nil {
			return err
		}
		if err := os.Rename(args[0]+".new", args[0]); err != nil {
			return err
		}
		time.Sleep(time.Hour)
	case "listen":
		listener, err := net.Listen("tcp", "127.0.0.1:"+os.Getenv("TQ_PORT_BASE"))
		if err != nil {
			return err
		}
		fmt.Println("listening")
		for {
			if _, err := listener.Accept(); err != nil {
				return err
			}
		}
	case "dial":
		_, err := net.Dial("tcp", "127.0.0.1:"+os.Getenv("TQ_PORT_BASE"))
		return err
	case "desktop":
		const nameIndex = 2 // UOI_NAME
		user32, name := windows.NewLazySystemDLL("user32.dll"), [256]uint16{}
		desktop, _, _ := user32.NewProc("GetThreadDesktop").Call(uintptr(windows.GetCurrentThreadId()))
		_, _, _ = user32.NewProc("GetUserObjectInformationW").Call(desktop, nameIndex, uintptr(unsafe.Pointer(&name)), unsafe.Sizeof(name), 0)
		fmt.Println("desktop", windows.UTF16ToString(name[:]))
	default:
		return fmt.Errorf("no verb %q", verb)
	}
	return nil
}
