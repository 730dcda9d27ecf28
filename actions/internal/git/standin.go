package git

import (
	"errors"
	"strconv"
	"strings"

	"github.com/tq/tq/internal/access"
)

// LogVariable names the file to which the stand-in appends.
const LogVariable = "TQ_GIT_LOG"

// ParseLog returns the calls that a stand-in has noted.
func ParseLog(log string) (calls []access.Call, _ error) {
	for fields := strings.Split(log, "\x00"); len(fields) > 1; {
		count, err := strconv.Atoi(fields[0])
		if err != nil || count < 0 || len(fields) < count+4 {
			return nil, errors.New("the record of what it asked git is damaged")
		}
		calls = append(calls, access.Call{
			Parent: -1, Dir: fields[1], Env: []string{Redirecting[0] + "=" + fields[2]}, Args: append([]string{"git"}, fields[3:3+count]...),
		})
		fields = fields[3+count:]
	}
	return calls, nil
}
