package manifest

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"regexp"
)

// This file deals with what the tools that make support dumps add to their objects.

// Log is the end of a container's log.
type Log struct {
	Namespace, Pod, Container string
	// Previous is true for the log of the run before the present one.
	Previous bool
	Text     string
}

// Tail is a writer that keeps the end of a log.
type Tail struct {
	text []byte
}

const tailBytes = 16 << 10

func (t *Tail) Write(data []byte) (int, error) {
	if t.text = append(t.text, data...); len(t.text) > 2*tailBytes {
		t.text = append(t.text[:0], t.text[len(t.text)-tailBytes:]...)
	}
	return len(data), nil
}

func (t *Tail) String() string { return string(t.text[max(0, len(t.text)-tailBytes):]) }

var (
	logStart = regexp.MustCompile(`^==== START logs for container (\S+) of pod ([^/ ]+)/(\S+) ====`)
	// masked is a value that troubleshoot.sh has redacted, which may have been a number or a time.
	masked = regexp.MustCompile(`([^\\]":\s*|^[\s-]*[\w./-]+:\s+)(?:"\*\*\*HIDDEN\*\*\*"|'\*\*\*HIDDEN\*\*\*'|\*\*\*HIDDEN\*\*\*)([,}\]]|\s*$)`)
)

// dumpFilter takes out the logs that kubectl cluster-info dump writes between its objects, and turns
// masked values into null.
type dumpFilter struct {
	lines   *bufio.Reader
	onLog   func(Log)
	pending []byte
	err     error
}

func newDumpFilter(input io.Reader, onLog func(Log)) io.Reader {
	const longestLine = 64 << 10 // A longer one comes in pieces.
	return &dumpFilter{lines: bufio.NewReaderSize(input, longestLine), onLog: onLog}
}

func (f *dumpFilter) Read(data []byte) (n int, err error) {
	for n < len(data) && (len(f.pending) > 0 || f.err == nil) {
		if len(f.pending) == 0 {
			f.pending = f.filtered(f.next())
		}
		copied := copy(data[n:], f.pending)
		n, f.pending = n+copied, f.pending[copied:]
	}
	if len(f.pending) > 0 {
		return n, nil
	}
	return n, f.err
}

func (f *dumpFilter) next() []byte {
	line, err := f.lines.ReadSlice('\n')
	if !errors.Is(err, bufio.ErrBufferFull) {
		f.err = err
	}
	return line
}

func (f *dumpFilter) filtered(line []byte) []byte {
	if bytes.HasPrefix(line, []byte("==== ")) {
		if names := logStart.FindStringSubmatch(string(line)); names != nil {
			f.readLog(Log{Container: names[1], Namespace: names[2], Pod: names[3]})
			return nil
		}
	}
	if bytes.Contains(line, []byte("***HIDDEN***")) {
		return masked.ReplaceAll(line, []byte("${1}null${2}"))
	}
	return line
}

func (f *dumpFilter) readLog(log Log) {
	var tail Tail
	end := []byte("==== END logs for container " + log.Container + " of pod " + log.Namespace + "/" + log.Pod + " ====")
	for ended := false; !ended && f.err == nil; {
		var line []byte
		if line, _, ended = bytes.Cut(f.next(), end); !bytes.HasPrefix(line, []byte("Request log error: ")) {
			_, _ = tail.Write(line) // It cannot fail.
		}
	}
	if log.Text = tail.String(); f.onLog != nil && log.Text != "" {
		f.onLog(log)
	}
}
