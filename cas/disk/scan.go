package disk

import (
	"context"
	"iter"
	"os"
	"slices"
	"strings"

	"github.com/tq/tq/cas"
	"github.com/tq/tq/internal/fsutil"
)

type kind uint8

const (
	blobKind kind = iota
	resultKind
	cacheKind
)

// An entry is a blob, a result or a cache. It is small, since a collection holds them all.
type entry struct {
	name     cas.Digest // only a blob's has a size
	size     int64
	modified int64
	used     int64
	kind     kind
	decision decision
}

func (s *Store) entryPath(e *entry) string {
	switch e.kind {
	case blobKind:
		return s.blobPath(e.name)
	case resultKind:
		return s.resultPath(e.name)
	}
	return s.path(cachesDir) + "/" + e.name.Hex()
}

// parseName returns the digest in an entry's file name, and false for a file that is not the store's.
func parseName(k kind, name string) (cas.Digest, bool) {
	text := name + "/0"
	if k == blobKind {
		text = strings.Replace(name, "-", "/", 1)
	}
	digest, err := cas.ParseDigest(text)
	return digest, err == nil && digest.String() == text
}

// scan yields the blobs or the results, in the order of their names.
func (s *Store) scan(ctx context.Context, k kind, uses map[entryID]int64) iter.Seq2[entry, error] {
	root := s.path(blobsDir)
	if k == resultKind {
		root = s.path(resultsDir)
	}
	return func(yield func(entry, error) bool) {
		shards, err := listNames(root)
		if err != nil {
			yield(entry{}, err)
			return
		}
		slices.Sort(shards)
		for _, shard := range shards {
			names, err := listNames(root + "/" + shard)
			if err == nil {
				err = ctx.Err()
			}
			if err != nil {
				yield(entry{}, err)
				return
			}
			slices.Sort(names)
			for _, name := range names {
				digest, ok := parseName(k, name)
				if !ok || name[:2] != shard {
					continue
				}
				stat, err := fsutil.Lstat(root + "/" + shard + "/" + name)
				if err != nil {
					continue
				}
				e := entry{name: digest, kind: k, size: stat.Size, modified: stat.Mtime}
				e.used = lastUse(e.modified, uses[idOf(digest)], now())
				if !yield(e, nil) {
					return
				}
			}
		}
	}
}

// scanCaches measures every cache.
func (s *Store) scanCaches(ctx context.Context, visit func(entry, cacheRecord)) error {
	names, err := listNames(s.path(cachesDir))
	if err != nil {
		return err
	}
	slices.Sort(names)
	for _, name := range names {
		digest, ok := parseName(cacheKind, name)
		if !ok {
			continue
		}
		e := entry{name: digest, kind: cacheKind}
		r := loadCacheRecord(s.entryPath(&e))
		if err := r.measure(ctx, s.entryPath(&e)); err != nil {
			return err
		}
		e.size, e.used = r.bytes, lastUse(r.used, 0, now())
		visit(e, r)
	}
	return nil
}

// peekResult reads a result without counting that as a use.
func (s *Store) peekResult(name cas.Digest) (ResultEntry, error) {
	file, err := fsutil.Open(s.resultPath(name), os.O_RDONLY)
	if err != nil {
		return ResultEntry{}, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return ResultEntry{}, err
	}
	return readResult(file, name, info.Size())
}
