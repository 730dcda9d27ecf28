package server

import (
	"errors"
	"strconv"

	repb "github.com/bazelbuild/remote-apis/build/bazel/remote/execution/v2"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tq/tq/cas"
	"github.com/tq/tq/cas/internal/refs"
)

const (
	maxTreeFolders = 2_000_000
	pageBytes      = 1 << 20
)

// GetTree sends each distinct folder once, breadth first. A page token is the
// number of folders that came before it.
func (s *service) GetTree(request *repb.GetTreeRequest, stream repb.ContentAddressableStorage_GetTreeServer) error {
	ctx := stream.Context()
	if _, err := s.authorize(ctx, request.GetInstanceName(), readBlobs); err != nil {
		return err
	}
	if err := checkFunction(request.GetDigestFunction()); err != nil {
		return err
	}
	root, err := parseDigest(request.GetRootDigest())
	if err != nil {
		return err
	}
	var skip int
	if token := request.GetPageToken(); token != "" {
		if skip, err = strconv.Atoi(token); err != nil || skip < 0 {
			return invalid("%.40q is not a page token of this server", token)
		}
	}

	queue, seen := []cas.Digest{root}, map[cas.Digest]bool{root: true}
	page, size := new(repb.GetTreeResponse), int64(0)
	for i := 0; i < len(queue); i++ {
		if queue[i].Size > maxMessage-entryOverhead || len(queue) > maxTreeFolders {
			return status.Errorf(codes.ResourceExhausted, "the tree is past the limits of %d folders, each of %d bytes", maxTreeFolders, maxMessage-entryOverhead)
		}
		dir := new(repb.Directory)
		err := refs.Read(ctx, s.get, queue[i], dir)
		if i > 0 && (errors.Is(err, cas.ErrNotFound) || errors.Is(err, cas.ErrDamaged)) {
			continue // the protocol leaves out what is absent below the root
		}
		if err != nil {
			return err
		}
		for _, node := range dir.GetDirectories() {
			if child, err := cas.FromProto(node.GetDigest()); err == nil && !seen[child] {
				queue, seen[child] = append(queue, child), true
			}
		}
		if i < skip {
			continue
		}
		if count := len(page.Directories); count > 0 && (count == int(request.GetPageSize()) || size+queue[i].Size > pageBytes) {
			page.NextPageToken = strconv.Itoa(i)
			if err := stream.Send(page); err != nil {
				return err
			}
			page, size = new(repb.GetTreeResponse), 0
		}
		page.Directories, size = append(page.Directories, dir), size+queue[i].Size
	}
	return stream.Send(page)
}
