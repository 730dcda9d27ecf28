// Package disk is the store in a local folder.
//
// Any number of processes may use one folder at once. An entry appears whole, by
// rename, and is checked when read, so nothing is synced: a crash, a full disk or
// a deleted folder can cost entries, and never yields a wrong one. What is found
// damaged is removed, so that the next write heals it.
package disk

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/tq/tq/cas"
	"github.com/tq/tq/internal/fsutil"
	"github.com/tq/tq/internal/hostpath"
)

const formatVersion = 1

// The names in a store's folder. Files that tq overwrites start with "tq-", so that a user who names
// the wrong folder loses nothing.
const (
	blobsDir     = "blobs"
	resultsDir   = "results"
	cachesDir    = "caches"
	tempDir      = "tmp"
	tagFile      = "CACHEDIR.TAG"
	versionFile  = "tq-version"
	identityFile = "tq-identity"
	usageFile    = "tq-usage"
	usesFile     = "tq-uses"
)

// privateDir is the mode of the store's folders. Files rely on it, as a blob does not have the mode of
// the output that it came from.
const privateDir = 0o700

const cacheDirTag = "Signature: 8a477f597d28d172789f06886806bc55\n# tq's store. It can be deleted at any time.\n"

// A Store is safe for concurrent use. It holds nothing open between calls.
type Store struct {
	dir   string
	limit int64

	created atomic.Bool  // this process has seen the folder set up
	wrote   atomic.Bool  // since the last Trim
	added   atomic.Int64 // bytes written that the usage file does not count yet

	trimming sync.Mutex

	mu   sync.Mutex
	uses map[entryID]int64    // reads that the uses file does not have yet
	held map[string]heldCache // by folder, since the last Trim
}

var _ cas.Store = (*Store)(nil)

// Open returns the store in dir, which the first write creates. Trim keeps it
// under limit bytes; a limit of 0 means none.
func Open(dir string, limit int64) (*Store, error) {
	if dir == "" {
		return nil, errors.New("the store's folder has no name")
	}
	if limit < 0 {
		return nil, fmt.Errorf("the store's size limit is negative: %d", limit)
	}
	dir, err := hostpath.Abs(dir)
	if err != nil {
		return nil, err
	}
	s := &Store{dir: dir, limit: limit, uses: map[entryID]int64{}, held: map[string]heldCache{}}
	intact, err := s.checkVersion()
	if err != nil {
		return nil, err
	}
	if intact { // a run that only reads closes an open store too
		s.makePrivate()
	}
	return s, nil
}

// makePrivate closes the store to other users. A folder that also holds other things keeps its mode, so
// the folders inside are closed as well.
func (s *Store) makePrivate() {
	if s.CheckOwnership() == nil {
		fsutil.MakePrivate(s.dir)
	}
	for _, name := range [...]string{blobsDir, resultsDir, cachesDir, tempDir} {
		fsutil.MakePrivate(s.path(name))
	}
}

// Dir returns the store's folder, as an absolute path.
func (s *Store) Dir() string { return s.dir }

// Limit returns the limit that the store was opened with.
func (s *Store) Limit() int64 { return s.limit }

func (s *Store) path(name string) string { return s.dir + "/" + name }

// checkVersion reports whether the version file is intact. It fails if this tq cannot use the folder.
func (s *Store) checkVersion() (intact bool, err error) {
	data, err := os.ReadFile(s.path(versionFile))
	if errors.Is(err, syscall.ENOTDIR) && (!errors.Is(err, fs.ErrNotExist) || inodeOf(s.dir) != 0) { // Windows has one error for both
		return false, fmt.Errorf("the store %s is not a folder; name another", s.dir)
	}
	text, _ := parseChecksumLine(data)
	version, _ := strconv.Atoi(text)
	if version > formatVersion {
		return false, fmt.Errorf("the store %s has format %d, and this tq knows only %d; upgrade tq, or name another folder",
			s.dir, version, formatVersion)
	}
	return version == formatVersion, nil
}

// create sets up whatever the folder lacks.
func (s *Store) create() error {
	intact, err := s.checkVersion()
	if err != nil {
		return err
	}
	names, listErr := listNames(s.dir)
	if err := os.MkdirAll(s.path(tempDir), privateDir); err != nil {
		return err
	}
	s.makePrivate()
	if len(names) == 0 && listErr == nil { // a new store needs no count
		_, _ = s.updateUsage(func(u *usage) { u.counted = now() })
	}
	if !intact {
		if err := os.WriteFile(s.path(versionFile), checksumLine(strconv.Itoa(formatVersion)), 0o666); err != nil {
			return err
		}
	}
	// The tag takes a folder out of backups, so only one that is all ours gets it.
	if tag, _ := os.ReadFile(s.path(tagFile)); string(tag) != cacheDirTag && s.CheckOwnership() == nil {
		if err := os.WriteFile(s.path(tagFile), []byte(cacheDirTag), 0o666); err != nil {
			return err
		}
	}
	identity, err := fsutil.Open(s.path(identityFile), os.O_RDONLY|os.O_CREATE)
	if err != nil {
		return err
	}
	s.created.Store(true)
	return identity.Close()
}

// CheckOwnership fails if the folder holds anything that tq did not put there.
// Nothing is evicted from such a folder.
func (s *Store) CheckOwnership() error {
	names, err := listNames(s.dir)
	if err != nil {
		return err
	}
	expected := []string{
		blobsDir, resultsDir, cachesDir, tempDir, tagFile, versionFile, identityFile, usageFile, usesFile,
		"lost+found", ".DS_Store",
	}
	for _, name := range names {
		if !slices.Contains(expected, name) {
			return fmt.Errorf("nothing is evicted from %s, because %q in it is not tq's; move that away, or give the store a folder of its own",
				s.dir, name)
		}
	}
	return nil
}

// Identity names this store on this machine: a copy has another identity. It is
// empty until the first write.
func (s *Store) Identity() string {
	stat, err := fsutil.Stat(s.path(identityFile))
	if err != nil {
		return ""
	}
	// Copying a file changes its inode and ctime. Copying a disk image does not, so add the host too.
	host, _ := os.Hostname()
	machine, _ := os.ReadFile("/etc/machine-id")
	return cas.Sum(fmt.Appendf(nil, "%q %q %d %d", host, machine, stat.Inode, stat.Ctime)).Hex()[:32]
}

// checksumLine returns text as a line that ends in its checksum.
func checksumLine(text string) []byte {
	return fmt.Appendf(nil, "%s %08x\n", text, crc32.ChecksumIEEE([]byte(text)))
}

// parseChecksumLine returns the text of data's first line, if its checksum is right.
func parseChecksumLine(data []byte) (text string, ok bool) {
	line, _, _ := strings.Cut(string(data), "\n")
	text = line[:max(0, strings.LastIndexByte(line, ' '))]
	if string(checksumLine(text)) != line+"\n" {
		return "", false
	}
	return text, true
}

func isAbsent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

func isReadOnly(err error) bool {
	return errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EROFS)
}

func now() int64 { return time.Now().UnixNano() }
