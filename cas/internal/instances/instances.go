// Package instances holds the protocol's rule for instance names, which client and server share.
package instances

import (
	"fmt"
	"strings"
)

// Reserved reports whether a segment is a keyword of resource names.
func Reserved(segment string) bool {
	switch segment {
	case "blobs", "uploads", "actions", "actionResults", "operations", "capabilities", "compressed-blobs":
		return true
	}
	return false
}

// Check refuses a name that would make a blob's resource name ambiguous.
func Check(instance string) error {
	for segment := range strings.SplitSeq(instance, "/") {
		if Reserved(segment) || segment == "" && instance != "" {
			return fmt.Errorf("instance name %q has the segment %q, which the protocol forbids: choose another", instance, segment)
		}
	}
	return nil
}
