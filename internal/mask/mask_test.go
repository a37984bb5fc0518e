package mask

import (
	"strings"
	"testing"
)

func TestAKeyCanBeRecognisedAndNotRead(t *testing.T) {
	for key, want := range map[string]string{
		"203.0.113.9":                 "203.0.113.…",
		"::ffff:203.0.113.9":          "203.0.113.…",
		"203.0.113.0/24":              "203.0.…",
		"2001:db8:7:1200::/56":        "2001:db8:7:…",
		"2001:db8:7::/48":             "2001:db8:…",
		"2001:db8::1":                 "2001:db8:0:…",
		"0.0.0.0/0":                   "…",
		"form:alice":                  "form:a…sha256:2bd806c9",
		"alice":                       "a…sha256:2bd806c9",
		`user="ann" ip="203.0.113.9"`: "user:" + Secret("ann") + " ip:203.0.113.…",
		"alice:hunter2":               Secret("alice:hunter2"),
		`user="ann" hunter2`:          Secret(`user="ann" hunter2`),
	} {
		got := Key(key)
		if got != want {
			t.Errorf("%s: got %s, want %s", key, got, want)
		}
	}
}

func TestALabelIsShortAndPrintable(t *testing.T) {
	part := `header="\x1b[2J\n` + strings.Repeat("x", 500) + `"`
	for _, parts := range []int{1, 5, 50} {
		got := Key(strings.TrimSpace(strings.Repeat(part+" ", parts)))
		if len(got) > 255 || strings.ContainsAny(got, "\x1b\n") {
			t.Errorf("%d parts: got %q", parts, got)
		}
	}
}
