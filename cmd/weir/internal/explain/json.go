package explain

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"regexp"
	"unicode/utf8"
)

// JSON is an encoder whose output is safe on a terminal: it also escapes the
// control characters that JSON lets stand.
func JSON(w io.Writer) *json.Encoder { return json.NewEncoder(escaper{w}) }

// highControl is DEL and the C1 controls. In UTF-8, the latter all start with c1Lead.
var highControl = regexp.MustCompile(`[\x{7f}-\x{9f}]`)

const (
	del    = 0x7f
	c1Lead = 0xc2
)

// escaper relies on the encoder to write one whole value at a time, so no character is split.
type escaper struct{ io.Writer }

func (e escaper) Write(value []byte) (int, error) {
	safe := value
	// Few values have either byte, and looking for them is far quicker than the pattern.
	if bytes.IndexByte(value, del) >= 0 || bytes.IndexByte(value, c1Lead) >= 0 {
		safe = highControl.ReplaceAllFunc(value, escapeControl)
	}
	_, err := e.Writer.Write(safe)
	return len(value), err
}

func escapeControl(character []byte) []byte {
	r, _ := utf8.DecodeRune(character)
	return fmt.Appendf(nil, `\u%04x`, r)
}
