package faultproxy

import (
	"bytes"
	"regexp"
	"strconv"
)

// A watcher finds where each insert begins and ends in what a client sends. A client waits for the
// server after each part of a request, so each part ends where a read ends.
type watcher struct {
	// recent is the insert so far until its head is whole, and otherwise the last bytes seen.
	recent []byte
	// An insert is under way while it lacks some bytes, or some occurrences of its terminator.
	bytesLeft, terminatorsLeft int
	terminator                 []byte
	inHead                     bool
}

const recentBytes = 64

var (
	insertStart   = regexp.MustCompile(`INSERT[ +]INTO[ +]`)
	nativeFormat  = regexp.MustCompile(` FORMAT (Native|JSON)`)
	contentLength = regexp.MustCompile(`(?i)\r\ncontent-length: (\d+)`)
	emptyBlock    = []byte("\x01\x00\x02\xff\xff\xff\xff\x00\x00\x00")
	lastChunk     = []byte("\r\n0\r\n\r\n")
	// An HTTP proxy may change a header's case, or answer in the server's place.
	verdict = regexp.MustCompile(`(?i)X-ClickHouse-Summary|DB::Exception|^HTTP/1\.1 502`)
)

func (w *watcher) see(data []byte) (began, ended bool) {
	w.recent = append(w.recent, data...)
	if w.bytesLeft > 0 {
		w.bytesLeft -= len(data)
		ended = w.bytesLeft <= 0
	} else if !w.inHead && w.terminatorsLeft == 0 {
		if at := insertStart.FindIndex(w.recent); at != nil {
			began, w.inHead, w.recent = true, true, w.recent[at[0]:]
		}
	}
	if w.inHead {
		ended = w.readHead()
		if w.inHead {
			return began, false
		}
	}
	if w.terminatorsLeft > 0 && bytes.HasSuffix(w.recent, w.terminator) {
		w.terminatorsLeft--
		ended = w.terminatorsLeft == 0
	}
	w.recent = w.recent[max(len(w.recent)-recentBytes, 0):]
	if ended {
		w.recent = nil
	}
	return began, ended
}

// readHead learns how the insert will end, once enough of it has come.
func (w *watcher) readHead() (ended bool) {
	if bytes.HasPrefix(w.recent, []byte("INSERT ")) {
		if format := nativeFormat.FindSubmatch(w.recent); format != nil {
			// One empty block follows the statement, and another follows rows that are sent apart from it.
			w.inHead, w.terminator, w.terminatorsLeft = false, emptyBlock, 1
			if string(format[1]) == "Native" {
				w.terminatorsLeft = 2
			}
		}
		return false
	}
	head, body, whole := bytes.Cut(w.recent, []byte("\r\n\r\n"))
	w.inHead = !whole
	if !whole {
		return false
	}
	length := contentLength.FindSubmatch(head)
	if length == nil {
		w.terminator, w.terminatorsLeft = lastChunk, 1
		return false
	}
	total, _ := strconv.Atoi(string(length[1]))
	w.bytesLeft = total - len(body)
	return w.bytesLeft <= 0
}

// endsReply reports whether bytes from the server hold its verdict on an insert.
func endsReply(data []byte) bool {
	const endOfStream = 5
	return verdict.Match(data) || data[len(data)-1] == endOfStream
}
