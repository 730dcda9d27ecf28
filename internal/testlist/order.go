package testlist

import (
	"bytes"
	"crypto/sha256"
	"math/bits"
	"slices"
	"sort"
)

// Chunks divides sorted, distinct names into runs of about size, and at most half as many again.
//
// A run that is too long is split at the first bit in which its names differ. The boundaries
// thus depend on the names and not on their positions, so adding a name changes only the
// chunk that it joins.
func Chunks(names []string, size int) [][]string {
	if len(names) == 0 {
		return nil
	}
	if len(names) <= size+size/2 {
		return [][]string{names}
	}
	first, last := names[0], names[len(names)-1]
	at := 0
	for byteAt(first, at) == byteAt(last, at) {
		at++
	}
	bit := byte(1) << (bits.Len8(byteAt(first, at)^byteAt(last, at)) - 1)
	cut := sort.Search(len(names), func(i int) bool { return byteAt(names[i], at)&bit != 0 })
	return append(Chunks(names[:cut:cut], size), Chunks(names[cut:], size)...)
}

func byteAt(name string, i int) byte {
	if i < len(name) {
		return name[i]
	}
	return 0
}

// Shuffle returns names in an order determined by seed. It is the same on every machine, and adding or
// removing names does not change the order of the others.
func Shuffle(names []string, seed string) []string {
	ranks := make(map[string][]byte, len(names))
	for _, name := range names {
		rank := sha256.Sum256([]byte(seed + "\x00" + name))
		ranks[name] = rank[:]
	}
	return slices.SortedFunc(slices.Values(names), func(a, b string) int { return bytes.Compare(ranks[a], ranks[b]) })
}
