package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

const (
	// freeHeap is the size to which the heap may grow between collections, however little of it is in use.
	freeHeap = 32 << 20
	// leastGrowth is in percent. It is below Go's 100, since a large run keeps most of what it allocates.
	leastGrowth = 40
	// goLeastHeap is Go's own floor at 100 percent. It scales with the percentage.
	goLeastHeap = 4 << 20
)

// paceCollection spares a small run all garbage collection, and keeps a large one close to what it needs.
func paceCollection() {
	if os.Getenv("GOGC") == "" {
		setGrowth(0)
	}
}

// setGrowth sets the pace for a live heap, and again after each collection.
func setGrowth(live uint64) {
	debug.SetGCPercent(max(leastGrowth, int(100*freeHeap/max(live, goLeastHeap))-100))
	runtime.AddCleanup(new([64]byte), func(struct{}) {
		sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
		metrics.Read(sample)
		setGrowth(sample[0].Value.Uint64())
	}, struct{}{})
}
