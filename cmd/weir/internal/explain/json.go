package explain

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"regexp"
)

// JSON is an encoder whose output is safe on a terminal: it also escapes the
// control characters that JSON lets stand.
func JSON(w io.Writer) *json.Encoder { return json.NewEncoder(escaper{w}) }

var highControl = regexp.MustCompile(`[\x{7f}-\x{9f}]`)

// escaper is given one whole value at a time.
type escaper struct{ io.Writer }

func (e escaper) Write(value []byte) (int, error) {
	safe := value
	if bytes.IndexByte(value, 0x7f) >= 0 || bytes.IndexByte(value, 0xc2) >= 0 {
		safe = highControl.ReplaceAllFunc(value, func(c []byte) []byte { return fmt.Appendf(nil, `\u%04x`, c[len(c)-1]) })
	}
	_, err := e.Writer.Write(safe)
	return len(value), err
}
