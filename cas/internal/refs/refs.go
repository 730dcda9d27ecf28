// Package refs finds the blobs that a result refers to. Eviction uses it to keep a result together
// with its blobs, and the server to check that a result is complete.
package refs

import (
	"context"
	"fmt"

	repb "github.com/bazelbuild/remote-apis/build/bazel/remote/execution/v2"
	"google.golang.org/protobuf/proto"

	"github.com/tq/tq/cas"
)

// MaxMessageSize bounds a blob that is decoded in memory.
const MaxMessageSize = 256 << 20

// A Getter reads a whole blob.
type Getter func(context.Context, cas.Digest) ([]byte, error)

// Read decodes a blob. Bytes that are no such message are ErrDamaged.
func Read(ctx context.Context, get Getter, digest cas.Digest, message proto.Message) error {
	if digest.Size > MaxMessageSize {
		return fmt.Errorf("blob %s is %w: a message may have %d bytes at most", digest, cas.ErrDamaged, MaxMessageSize)
	}
	data, err := get(ctx, digest)
	if err != nil {
		return err
	}
	if err := proto.Unmarshal(data, message); err != nil {
		return fmt.Errorf("blob %s is %w: %w", digest, cas.ErrDamaged, err)
	}
	return nil
}

// Outputs returns the blobs that result names, once each: its files, logs and
// trees, and the files in those. With an error it returns those found so far.
func Outputs(ctx context.Context, get Getter, result *repb.ActionResult) ([]cas.Digest, error) {
	w := walker{get: get, seen: map[cas.Digest]bool{}, opened: map[cas.Digest]bool{}}
	for _, file := range result.GetOutputFiles() {
		w.add(file.GetDigest())
	}
	for _, log := range []*repb.Digest{result.GetStdoutDigest(), result.GetStderrDigest()} {
		if log != nil {
			w.add(log)
		}
	}
	for _, dir := range result.GetOutputDirectories() {
		if dir.GetRootDirectoryDigest() != nil {
			w.addDirectories(ctx, dir.GetRootDirectoryDigest())
		}
		if dir.GetTreeDigest() != nil || dir.GetRootDirectoryDigest() == nil {
			w.addTree(ctx, dir.GetTreeDigest())
		}
	}
	return w.found, w.err
}

type walker struct {
	get          Getter
	found        []cas.Digest
	seen, opened map[cas.Digest]bool
	err          error
}

func (w *walker) add(p *repb.Digest) cas.Digest {
	digest, err := cas.FromProto(p)
	switch {
	case err != nil:
		w.err = fmt.Errorf("result is %w: %w", cas.ErrDamaged, err)
	case !w.seen[digest]:
		w.seen[digest] = true
		w.found = append(w.found, digest)
	}
	return digest
}

func (w *walker) addFiles(dir *repb.Directory) {
	for _, file := range dir.GetFiles() {
		w.add(file.GetDigest())
	}
}

func (w *walker) addTree(ctx context.Context, p *repb.Digest) {
	digest := w.add(p)
	if w.err != nil {
		return
	}
	var tree repb.Tree
	w.err = Read(ctx, w.get, digest, &tree)
	w.addFiles(tree.GetRoot())
	for _, child := range tree.GetChildren() {
		w.addFiles(child)
	}
}

func (w *walker) addDirectories(ctx context.Context, root *repb.Digest) {
	for queue := []*repb.Digest{root}; len(queue) > 0; queue = queue[1:] {
		digest := w.add(queue[0])
		if w.err != nil {
			return
		}
		if w.opened[digest] {
			continue
		}
		w.opened[digest] = true
		var dir repb.Directory
		w.err = Read(ctx, w.get, digest, &dir)
		w.addFiles(&dir)
		for _, child := range dir.GetDirectories() {
			queue = append(queue, child.GetDigest())
		}
	}
}
