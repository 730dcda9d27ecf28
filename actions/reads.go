package actions

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	repb "github.com/bazelbuild/remote-apis/build/bazel/remote/execution/v2"
	"github.com/tq/tq/cas"
	"google.golang.org/protobuf/proto"
)

// maxRecord bounds a read set or a tree that is read into memory.
const maxRecord = 512 << 20

// A ReadKind says how the path of a read is to be found on any machine.
type ReadKind string

// The kinds of read.
const (
	ReadFile     ReadKind = "file"     // a path in the workspace
	readSkimmed  ReadKind = "skimmed"  // a document in the workspace, without its content
	readWritten  ReadKind = "written"  // a workspace path that was only written: whether a file can go there
	ReadAbove    ReadKind = "above"    // a name in any of the folders above the root
	ReadNearby   ReadKind = "nearby"   // a host path, from the root
	ReadHost     ReadKind = "host"     // a host path
	ReadProgram  ReadKind = "program"  // a name in PATH
	ReadTool     ReadKind = "tool"     // a tool, by its version
	ReadPackage  ReadKind = "package"  // TOOL FOLDER//PATH: an installed package
	readDownload ReadKind = "download" // TOOL FOLDER//PATH: whether a download is there
	ReadView     ReadKind = "view"     // a part of all that an unobserved step could see
	ReadHow      ReadKind = "how"      // how the step was run
	readStamp    ReadKind = "stamp"    // a host path by its stamp, on one machine
)

// The paths of ReadHow.
const (
	howInPlace    = "in place"
	howUnobserved = "unobserved"
	howConflict   = "unobservable"
	howRoot       = "checkout path" // outputs hold it
	howMachine    = "machine"
)

// A Read is one thing that a step depends on, and what it found there.
type Read struct {
	Kind    ReadKind `json:"kind"`
	Listing bool     `json:"listing,omitempty"` // the names in a folder
	Path    string   `json:"path"`
	Value   string   `json:"value"`
}

const listingSuffix = " listing"

func (r Read) name() string {
	if r.Listing {
		return string(r.Kind) + listingSuffix + ":" + r.Path
	}
	return string(r.Kind) + ":" + r.Path
}

// InWorkspace reports whether Path is a path in the workspace.
func (r Read) InWorkspace() bool {
	return r.Kind == ReadFile || r.Kind == readSkimmed || r.Kind == readWritten
}

// subject is the read without its value.
func (r Read) subject() Read {
	r.Value = ""
	return r
}

// A readSet is sorted, and names nothing twice. It is stored as a Platform message.
type readSet []Read

func compareReads(a, b Read) int {
	order := cmp.Or(strings.Compare(string(a.Kind), string(b.Kind)), strings.Compare(a.Path, b.Path))
	if order != 0 || a.Listing == b.Listing {
		return order
	}
	if a.Listing {
		return 1
	}
	return -1
}

func newReadSet(reads []Read) readSet {
	slices.SortStableFunc(reads, compareReads)
	return slices.CompactFunc(reads, func(a, b Read) bool { return compareReads(a, b) == 0 })
}

func (s readSet) find(subject Read) (Read, bool) {
	if i, found := slices.BinarySearchFunc(s, subject, compareReads); found {
		return s[i], true
	}
	return Read{}, false
}

func (s readSet) ran(how string) bool {
	_, found := s.find(Read{Kind: ReadHow, Path: how})
	return found
}

func (s readSet) encode() []byte {
	properties := make([]repb.Platform_Property, len(s))
	message := &repb.Platform{Properties: make([]*repb.Platform_Property, len(s))}
	for i, read := range s {
		properties[i].Name, properties[i].Value = asText(read.name()), asText(read.Value)
		message.Properties[i] = &properties[i]
	}
	return marshal(message)
}

// shape names what the set reads, whatever it found.
func (s readSet) shape() string {
	hash := sha256.New()
	for _, read := range s {
		hash.Write([]byte(read.name() + "\x00"))
	}
	return hex.EncodeToString(hash.Sum(nil)[:16])
}

// parseReadSet reads a set that need not be trusted.
func parseReadSet(data []byte) (readSet, error) {
	var message repb.Platform
	if err := proto.Unmarshal(data, &message); err != nil {
		return nil, fmt.Errorf("read set is %w: %w", cas.ErrDamaged, err)
	}
	reads := make([]Read, len(message.GetProperties()))
	for i, property := range message.GetProperties() {
		kind, subject, _ := strings.Cut(fromText(property.GetName()), ":")
		kind, listing := strings.CutSuffix(kind, listingSuffix)
		reads[i] = Read{ReadKind(kind), listing, subject, fromText(property.GetValue())}
		if !reads[i].valid() {
			return nil, fmt.Errorf("read set is %w: it names %.80q", cas.ErrDamaged, property.GetName())
		}
	}
	return newReadSet(reads), nil
}

func (r Read) valid() bool {
	if r.Path == "" || len(r.Path) > 1<<16 || strings.ContainsRune(r.Path, 0) {
		return false
	}
	switch r.Kind {
	case ReadFile, readSkimmed, readWritten:
		return path.Clean(r.Path) == r.Path && filepath.IsLocal(r.Path)
	case ReadHost, readStamp:
		return path.Clean(r.Path) == r.Path && path.IsAbs(r.Path)
	case ReadAbove, ReadProgram:
		return !strings.Contains(r.Path, "/") && r.Path != "." && r.Path != ".."
	case ReadNearby, ReadTool, ReadPackage, readDownload, ReadView, ReadHow:
		return true
	}
	return false
}

// readRecord returns a blob of tq's own.
func readRecord(ctx context.Context, blobs cas.Blobs, digest cas.Digest) ([]byte, error) {
	if digest.Size > maxRecord {
		return nil, fmt.Errorf("blob %s is %w: it is larger than any that tq writes", digest, cas.ErrDamaged)
	}
	return cas.ReadAll(ctx, blobs, digest)
}

func loadReadSet(ctx context.Context, blobs cas.Blobs, digest cas.Digest) (readSet, error) {
	data, err := readRecord(ctx, blobs, digest)
	if err != nil {
		return nil, err
	}
	return parseReadSet(data)
}

func loadTree(ctx context.Context, blobs cas.Blobs, digest cas.Digest) (*cas.Folder, error) {
	data, err := readRecord(ctx, blobs, digest)
	if err != nil {
		return nil, err
	}
	return cas.ParseTree(data)
}
