package bodyfield

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

const maxValueLength = 1024

// Normalize gives one spelling to the values that a server is likely to take for the same name.
//
// It trims white space of any script, removes control characters and invisible ones such as the
// zero-width space, applies Unicode's NFKC (so that a full-width "Ａ" is "a"), and lower-cases.
// Accents stay. Only the first 1024 bytes of what is left count.
func Normalize(value string) string {
	value = strings.Map(dropInvisible, value)
	value = shorten(value)
	value = norm.NFKC.String(value)
	value = strings.Map(foldCase, value)
	value = strings.ReplaceAll(value, "ß", "ss")
	return shorten(value)
}

func dropInvisible(r rune) rune {
	if unicode.IsControl(r) {
		return -1
	}
	if r >= utf8.RuneSelf && unicode.In(r, unicode.Cf, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point) {
		return -1
	}
	return r
}

// foldCase goes through the upper case, where letters such as "ı" and "i", or "ς" and "σ", meet.
func foldCase(r rune) rune {
	return unicode.ToLower(unicode.ToUpper(r))
}

// shorten trims before it cuts, so that padding cannot push the name out.
func shorten(value string) string {
	value = strings.TrimSpace(value)
	if len(value) <= maxValueLength {
		return value
	}
	whole := strings.ToValidUTF8(value[:maxValueLength], "")
	return strings.TrimSpace(whole)
}

func isASCII(value string) bool {
	return !strings.ContainsFunc(value, func(r rune) bool { return r >= utf8.RuneSelf })
}
