package main

import (
	"os"
	"runtime"
	"runtime/debug"
)

// putOffCollection lets the heap reach 12 MiB before the first collection, which
// most runs then never need. After that the collector keeps its usual pace.
func putOffCollection() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(300)
		runtime.AddCleanup(new([64]byte), func(percent int) { debug.SetGCPercent(percent) }, 100)
	}
}
