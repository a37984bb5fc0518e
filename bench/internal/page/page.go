// Package page reads and rewrites the tables of docs/performance.md, for commands that run in the
// bench folder.
package page

import (
	"cmp"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const path = "../docs/performance.md"

// Missed follows a target that was not met.
const Missed = ", **missed**"

// Median sorts the values and returns the middle one.
func Median[T cmp.Ordered](values []T) T {
	slices.Sort(values)
	return values[len(values)/2]
}

// Number has three significant digits, or all those before the point.
func Number(n float64) string {
	if n >= 100 {
		return strconv.FormatFloat(n, 'f', 0, 64)
	}
	return strconv.FormatFloat(n, 'g', 3, 64)
}

// Row is one line of a table.
func Row(cells ...string) string {
	return "| " + strings.Join(cells, " | ") + " |\n"
}

// Cells undoes [Row].
func Cells(row string) []string {
	cells := strings.Split(strings.Trim(row, "|\n"), "|")
	for i, cell := range cells {
		cells[i] = strings.TrimSpace(cell)
	}
	return cells
}

// Table returns the first table under a heading.
func Table(title string) (string, error) {
	_, table, _, err := cut(title)
	return table, err
}

// ReplaceTable puts a table in place of the first one under a heading.
func ReplaceTable(title, table string) error {
	before, _, after, err := cut(title)
	if err != nil {
		return err
	}
	return os.WriteFile(path, []byte(before+table+after), 0o644)
}

// cut splits the page around the first table under a heading.
func cut(title string) (before, table, after string, err error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return "", "", "", err
	}
	text := string(data)
	at := regexp.MustCompile(`(?m)^#+ ` + regexp.QuoteMeta(title) + `\n(?:[^|\n].*\n|\n)*((?:\|.*\n)+)`).FindStringSubmatchIndex(text)
	if at == nil {
		return "", "", "", fmt.Errorf("%s has no table under %q", path, title)
	}
	return text[:at[2]], text[at[2]:at[3]], text[at[3]:], nil
}
