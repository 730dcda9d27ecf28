package outputs

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/tq/tq/actions/internal/files"
	"github.com/tq/tq/cas"
	"github.com/tq/tq/cas/disk"
	"github.com/tq/tq/internal/parallel"
)

// storeFiles stores outputs, but for those that hold a secret. The other needles are the checkout's path.
func storeFiles(ctx context.Context, store *disk.Store, nodes []*files.Node, needles, secrets []string, made *Made) ([]cas.Digest, error) {
	digests, isSecret := make([]cas.Digest, len(nodes)), func(needle string) bool { return slices.Contains(secrets, needle) }
	var mu sync.Mutex
	err := parallel.Each(len(nodes), func(i int) error {
		path := nodes[i].Path()
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		found, err := search(file, needles)
		if err != nil {
			return err
		}
		var storeErr error
		withSecret := slices.ContainsFunc(found, isSecret)
		if !withSecret {
			digests[i], storeErr = store.PutFile(ctx, path)
		}
		if withSecret || storeErr != nil {
			digests[i], err = cas.SumReader(io.NewSectionReader(file, 0, 1<<62))
		}
		mu.Lock()
		defer mu.Unlock()
		made.HoldsRoot = made.HoldsRoot || slices.ContainsFunc(found, func(needle string) bool { return !isSecret(needle) })
		made.StoreErr = cmp.Or(made.StoreErr, storeErr)
		if withSecret {
			made.WithSecret = append(made.WithSecret, strings.TrimPrefix(path, made.top.Path()+"/"))
		}
		return err
	})
	slices.Sort(made.WithSecret)
	return digests, err
}

// search returns the needles that a file holds.
func search(file *os.File, needles []string) ([]string, error) {
	if len(needles) == 0 {
		return nil, nil
	}
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	overlap := len(slices.MaxFunc(needles, func(a, b string) int { return len(a) - len(b) }))
	buffer := make([]byte, min(info.Size(), 256<<10)+int64(overlap))
	var found []string
	for offset := int64(0); ; offset += int64(len(buffer) - overlap) {
		n, err := file.ReadAt(buffer, offset)
		for _, needle := range needles {
			if !slices.Contains(found, needle) && bytes.Contains(buffer[:n], []byte(needle)) {
				found = append(found, needle)
			}
		}
		if err == io.EOF {
			return found, nil
		}
		if err != nil || len(buffer) == overlap {
			return found, err
		}
	}
}
