package host

import (
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/windows"

	"github.com/tq/tq/internal/hostpath"
)

func defaultDir() string { return hostpath.Join(os.TempDir(), "tq-host") }

// isOwn holds, as each user has a folder for temporary files.
func isOwn(fs.FileInfo) bool { return true }

// portsFree binds each port without listening, so nothing can connect and the firewall asks nothing.
func portsFree(base, n int) bool {
	for port := base; port < base+n; port++ {
		for _, kind := range []int{windows.SOCK_STREAM, windows.SOCK_DGRAM} {
			if inUse(windows.AF_INET, kind, &windows.SockaddrInet4{Port: port, Addr: [4]byte{127, 0, 0, 1}}) ||
				inUse(windows.AF_INET, kind, &windows.SockaddrInet4{Port: port}) ||
				inUse(windows.AF_INET6, kind, &windows.SockaddrInet6{Port: port}) {
				return false
			}
		}
	}
	return true
}

func inUse(family, kind int, address windows.Sockaddr) bool {
	var started windows.WSAData
	_ = windows.WSAStartup(0x202, &started) // if it fails, so does Socket
	socket, err := windows.Socket(family, kind, 0)
	if err != nil {
		return false // for example, the machine has no IPv6
	}
	defer windows.Closesocket(socket) //nolint:errcheck // nothing was sent
	err = windows.Bind(socket, address)
	return errors.Is(err, windows.WSAEADDRINUSE) || errors.Is(err, windows.WSAEACCES) // Hyper-V reserves ranges
}
