package usage

import (
	"net/http"
	"strings"

	"github.com/weir-go/weir/internal/decompress"
)

// A Reader finds the figure of one response. It is not safe for concurrent use.
//
// It is open until Figure is called, which must happen, because a compressed body has a
// goroutine until then. Afterwards it ignores what is written, and Figure repeats its answer.
type Reader struct {
	source   Source
	terms    sum
	size     int64
	finished bool

	sawLastEvent bool

	content      *contentScanner // nil unless the source is JSON and the reader is open
	encoding     string
	decompressor *decompressor // nil before the first byte of a compressed body
}

// NewReader starts on a response whose head is known. It does not keep header.
func (s Source) NewReader(header http.Header) *Reader {
	r := &Reader{source: s}
	r.terms.values = make([]int64, len(s.terms))
	switch s.kind {
	case Header:
		r.readFields(header, "")
	case JSON:
		r.content = newContentScanner(s, header.Get("Content-Type"), &r.terms)
		r.encoding = strings.Join(header.Values("Content-Encoding"), ",")
	}
	return r
}

// Write takes the next bytes of the body, as they are sent. It never fails, waits for no I/O,
// and does not keep p.
func (r *Reader) Write(p []byte) (int, error) {
	r.Count(int64(len(p)))
	if r.content == nil || len(p) == 0 {
		return len(p), nil
	}
	if !decompress.Needed(r.encoding) {
		r.content.write(p)
		return len(p), nil
	}
	if r.decompressor == nil {
		r.decompressor = startDecompressor(r.encoding, r.content)
	}
	r.decompressor.write(p)
	return len(p), nil
}

// Count adds bytes that were sent without being seen, as by sendfile. It serves a source that
// does not need the body.
func (r *Reader) Count(n int64) {
	if !r.finished {
		r.size += n
	}
}

// Figure returns the cost, and whether the response has stated one. It is called when the
// response has ended or has broken off. The trailer may be nil, or be a handler's header map,
// in which a trailer's name may start with [http.TrailerPrefix].
func (r *Reader) Figure(trailer http.Header) (int64, bool) {
	if !r.finished {
		r.finish(trailer)
	}
	if r.source.kind == Bytes {
		return r.size, true
	}
	return r.terms.total()
}

// SawLastEvent reports whether the body had the event that ends a stream of OpenAI or Anthropic.
// Its figure is then final, even if the response broke off. It is false before Figure is called.
func (r *Reader) SawLastEvent() bool { return r.sawLastEvent }

func (r *Reader) finish(trailer http.Header) {
	if r.source.kind == Header {
		r.readFields(trailer, "")
		r.readFields(trailer, http.TrailerPrefix)
	}
	if r.decompressor != nil {
		withinBound := r.decompressor.finish()
		if !withinBound {
			r.terms = sum{}
		}
	}
	if r.content != nil {
		r.sawLastEvent = r.content.events.ending.hasPassed
	}
	r.content = nil
	r.decompressor = nil
	r.finished = true
}

// readFields ignores the case of names, because Go leaves those with a prefix as they are written.
func (r *Reader) readFields(fields http.Header, prefix string) {
	for field, values := range fields {
		name, hasPrefix := strings.CutPrefix(field, prefix)
		for term, wanted := range r.source.terms {
			if hasPrefix && strings.EqualFold(name, wanted) {
				r.readValues(term, values)
			}
		}
	}
}

func (r *Reader) readValues(term int, values []string) {
	for _, value := range values {
		r.terms.set(term, []byte(strings.TrimSpace(value)))
	}
}
