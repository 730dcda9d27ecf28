package report

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"unicode/utf8"

	"github.com/tq/tq/executor/journal"
	"github.com/tq/tq/internal/hostpath"
)

// logFile returns the path of a step's log in its own run's folder, which .tq/last may no longer point
// to. It is "" if the step has no log.
func logFile(run *journal.Run, step *journal.Step, root string) string {
	if step.Log == "" || hostpath.IsAbs(step.Log) {
		return step.Log
	}
	return hostpath.Join(root, run.Own(step.Log))
}

// tail reads at most limit bytes from the end of a file, and reports whether there was more. It drops
// a partial first line, unless that is the only one.
func tail(path string, limit int64) (text string, cut bool, err error) {
	file, err := os.Open(path)
	if err != nil {
		return "", false, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return "", false, err
	}
	data := make([]byte, min(info.Size(), limit))
	n, err := file.ReadAt(data, info.Size()-int64(len(data)))
	if err != nil && !errors.Is(err, io.EOF) {
		return "", false, err
	}
	data, cut = data[:n], info.Size() > limit
	if _, rest, _ := bytes.Cut(data, []byte("\n")); cut && len(bytes.TrimSpace(rest)) > 0 {
		data = rest
	}
	return string(data), cut, nil
}

// lastLines gives the end of a log within both limits, after a line "..." if it left anything out.
func lastLines(path string, maxLines int, maxBytes int64, colour bool) []string {
	if path == "" {
		return nil
	}
	text, cut, err := tail(path, maxBytes)
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	if err != nil {
		return []string{"(the log cannot be read: " + Label(err.Error()) + ")"}
	}
	lines := cleanLines(text, colour)
	if cut || len(lines) > maxLines {
		return append([]string{"..."}, lines[max(len(lines)-maxLines, 0):]...)
	}
	return lines
}

// A logFollower reads the lines of a log as a step writes them.
type logFollower struct {
	path    string
	file    fs.FileInfo // to notice that it was replaced
	offset  int64
	partial []byte
}

// chunkBytes bounds one read, and how much of an unfinished line is held back.
const chunkBytes = 64 << 10

// read emits the complete lines among the next limit bytes of the file.
func (f *logFollower) read(limit int64, emit func(line string)) {
	file, err := os.Open(f.path)
	if err != nil {
		return // not there yet; the closing report says so if it never is
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return
	}
	if f.file != nil && (!os.SameFile(f.file, info) || info.Size() < f.offset) {
		f.flush(emit)
		f.offset = 0
	}
	f.file = info
	fresh := io.NewSectionReader(file, f.offset, min(info.Size()-f.offset, limit))
	buffer := make([]byte, min(fresh.Size(), chunkBytes))
	for {
		n, _ := fresh.Read(buffer)
		if n == 0 {
			return
		}
		f.offset += int64(n)
		for line := range bytes.Lines(buffer[:n]) {
			f.partial = append(f.partial, line...)
			if line[len(line)-1] == '\n' {
				f.flush(emit)
			} else if len(f.partial) >= chunkBytes {
				f.breakLine(emit)
			}
		}
	}
}

// breakLine emits a very long line, but holds back its last character, which may be incomplete.
func (f *logFollower) breakLine(emit func(line string)) {
	end := len(f.partial) - 1
	for end > len(f.partial)-utf8.UTFMax && !utf8.RuneStart(f.partial[end]) {
		end--
	}
	emit(string(f.partial[:end]))
	f.partial = append(f.partial[:0], f.partial[end:]...)
}

// flush emits the current line, whether or not it has ended.
func (f *logFollower) flush(emit func(line string)) {
	if len(f.partial) > 0 {
		emit(string(bytes.TrimSuffix(f.partial, []byte("\n"))))
		f.partial = f.partial[:0]
	}
}
