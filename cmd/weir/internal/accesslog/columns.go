package accesslog

import (
	"fmt"
	"slices"

	"github.com/weir-go/weir/cmd/weir/internal/explain"
)

// noColumn is the index of a column that a log lacks. It is what slices.Index returns.
const noColumn = -1

// mostColumns bounds the columns that a log can name for itself.
const mostColumns = 2000

// foldedNames is in step with l.columns, which may have grown since the last call.
func (l *layout) foldedNames() []string {
	for _, name := range l.columns[len(l.folded):] {
		l.folded = append(l.folded, fold(name))
	}
	return l.folded
}

// column finds a field by the name that the user gave it, or else by its usual names.
func (l *layout) column(f Field, options Options) int {
	switch {
	case f.Role == Named:
		return l.columnNamed(f.Name)
	case options.Columns[f.Role] != "":
		return l.columnNamed(options.Columns[f.Role])
	case f.Role == Header, f.Role == ResponseHeader:
		return l.headerColumn(f)
	}
	return l.firstOf(usualNames[f.Role]...)
}

// columnNamed prefers the exact name to one that is the same when folded.
func (l *layout) columnNamed(name string) int {
	if name == "" {
		return noColumn
	}
	column := slices.Index(l.columns, name)
	if column != noColumn {
		return column
	}
	return l.firstOf(fold(name))
}

func (l *layout) headerColumn(header Field) int {
	var names []string
	for _, prefix := range headerPrefixes[header.Role] {
		names = append(names, prefix+fold(header.Name))
	}
	return l.firstOf(names...)
}

// firstOf finds the first of some folded names that a column has.
func (l *layout) firstOf(names ...string) int {
	for _, name := range names {
		column := slices.Index(l.foldedNames(), name)
		if column != noColumn && name != "" {
			return column
		}
	}
	return noColumn
}

// source is where the value of a field comes from.
type source struct {
	column int
	// part is Method or Path if the column has a whole request line, and is otherwise empty.
	part Role
}

func (l *layout) source(f Field, options Options) source {
	column := l.column(f, options)
	if column != noColumn {
		return source{column: column}
	}
	if f.Role == Header && l.addHeader != nil {
		l.addHeader(f.Name)
		return source{column: l.column(f, options)}
	}
	inRequestLine := f.Role == Method || f.Role == Path
	if inRequestLine && options.Columns[f.Role] == "" {
		return source{column: l.columnNamed("request"), part: f.Role}
	}
	return source{column: noColumn}
}

// spareClients are the other columns with a usual name for the client, the best first. There are
// none if the user has named the client's column.
func (l *layout) spareClients(client int, options Options) []int {
	if options.Columns[Client] != "" {
		return nil
	}
	var spares []int
	for _, name := range usualNames[Client] {
		column := l.firstOf(name)
		if column != noColumn && column != client {
			spares = append(spares, column)
		}
	}
	return spares
}

// timeColumns finds the time and, if it is kept apart, the date.
func (l *layout) timeColumns(options Options) (time, date int) {
	time = l.column(Field{Role: Time}, options)
	date = l.column(Field{Role: Date}, options)
	switch {
	case time == noColumn && options.Columns[Time] == "":
		return date, noColumn // A column called "date" may have the whole time.
	case time == noColumn || time == date:
		return time, noColumn
	case options.Columns[Date] == "" && fold(l.columns[time]) != "time":
		return time, noColumn // A column such as "timestamp" has its own date.
	}
	return time, date
}

// missing is the error for a field that the log lacks.
func (l *layout) missing(f Field) error {
	const shown = 40
	var names []string
	for _, name := range l.columns {
		if name == "" {
			continue
		}
		if f.Role == Time && looksLikeTime(name) {
			return fmt.Errorf("this %s log starts with a request; add a header row that names its columns, such as time,client", l.format)
		}
		names = append(names, explain.Redact(name))
	}
	mend := ""
	if f.Name == "" {
		mend = fmt.Sprintf("; name one with --field %s=NAME", f.Role)
	}
	return fmt.Errorf("this %s log has no %v among %.40q%s", l.format, f, names[:min(len(names), shown)], mend)
}
