package accesslog

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/weir-go/weir/cmd/weir/internal/explain"
)

// Role is what a column means.
type Role string

// The roles.
const (
	Time      Role = "time"
	Date      Role = "date" // when it is kept apart from the time of day
	Client    Role = "client"
	Forwarded Role = "forwarded"
	Method    Role = "method"
	Path      Role = "path" // may carry a query, or be a whole URL
	Query     Role = "query"
	Host      Role = "host"
	User      Role = "user"
	Header    Role = "header" // with a Name
	Named     Role = "field"  // any column, with a Name
)

// Roles are those that Options.Columns can set.
var Roles = []Role{Time, Date, Client, Forwarded, Method, Path, Query, Host, User}

// Field is a value that the caller wants from each request.
type Field struct {
	Role Role
	Name string
}

func (f Field) String() string {
	if f.Name == "" {
		return string(f.Role)
	}
	return fmt.Sprintf("%s %q", f.Role, f.Name)
}

// usualNames are folded, best first.
var usualNames = map[Role][]string{
	Time: strings.Fields(`startutc startlocal edgestarttimestamp starttime requesttimeepoch msec timestamp ts timeiso8601
		timelocal datetime time eventtime requestdate requestedat receivedat createdat timeutc timestampms timems epoch when t`),
	Date: strings.Fields(`date day`),
	Client: strings.Fields(`clienthost requestclientip requestremoteip clientip httprequestremoteip downstreamremoteaddress cip
		remoteaddr remoteip remoteaddress ip ipaddress ipaddr sourceip srcip identitysourceip clientaddr clientaddress requestremoteaddr
		realip xrealip httpxrealip remotehost client remote addr address clientid key`),
	Forwarded: strings.Fields(`xforwardedfor httpxforwardedfor requestheadersxforwardedfor requestxforwardedfor csxforwardedfor forwardedfor xff`),
	Method:    strings.Fields(`method requestmethod httpmethod clientrequestmethod httprequestrequestmethod csmethod verb`),
	Path: strings.Fields(`requesturi clientrequesturi httprequestrequesturl path requestpath clientrequestpath csuristem uri url
		urlpath urloriginal requesturl httppath httpurl endpoint route`),
	Query: strings.Fields(`csuriquery querystring query args urlquery`),
	Host:  strings.Fields(`requesthost clientrequesthost xhostheader httphost authority host cshost vhost domainname servername domain httprequestrequesturl`),
	User:  strings.Fields(`user remoteuser userid username clientusername csusername`),
}

// headerPrefixes come before a header's name in the columns of various logs.
var headerPrefixes = []string{"requestheaders", "http", "request", "cs", "headers", ""}

// fold makes Client-IP, client_ip and clientIp one name.
func fold(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, name)
}

func (l *layout) foldedNames() []string {
	for _, column := range l.columns[len(l.folded):] {
		l.folded = append(l.folded, fold(column))
	}
	return l.folded
}

// column is the index of a field, or -1.
func (l *layout) column(f Field, options Options) int {
	name, names := options.Columns[f.Role], usualNames[f.Role]
	switch f.Role {
	case Named:
		name = f.Name
	case Header:
		for _, prefix := range headerPrefixes {
			names = append(names, prefix+fold(f.Name))
		}
	}
	if name != "" {
		if i := slices.Index(l.columns, name); i >= 0 {
			return i
		}
		names = []string{fold(name)}
	}
	for _, name := range names {
		if i := slices.Index(l.foldedNames(), name); i >= 0 && name != "" {
			return i
		}
	}
	return -1
}

// source is a field's column. For a method or a path, that may be a whole request line.
func (l *layout) source(f Field, options Options) (column int, inRequest bool) {
	column = l.column(f, options)
	if column < 0 && f.Role == Header && l.header != nil {
		l.header(f.Name)
		return l.column(f, options), false
	}
	if column < 0 && (f.Role == Method || f.Role == Path) && options.Columns[f.Role] == "" {
		return l.column(Field{Named, "request"}, options), true
	}
	return column, false
}

// spareClients are the other columns with a usual name for the client, best first.
func (l *layout) spareClients(client int, options Options) (spares []int) {
	for _, name := range usualNames[Client] {
		if i := slices.Index(l.folded, name); i >= 0 && i != client && options.Columns[Client] == "" {
			spares = append(spares, i)
		}
	}
	return spares
}

// timeColumns finds the time and, if it is kept apart, the date.
func (l *layout) timeColumns(options Options) (time, date int) {
	time, date = l.column(Field{Role: Time}, options), l.column(Field{Role: Date}, options)
	if time < 0 && options.Columns[Time] == "" {
		return date, -1
	}
	if time < 0 || time == date || options.Columns[Date] == "" && fold(l.columns[time]) != "time" {
		return time, -1
	}
	return time, date
}

// plan is where a layout has what a caller wants.
type plan struct {
	layout     *layout
	time, date int
	values     []int
	needed     []bool

	fromRequest []requestPart
	// On a line whose client is empty, the first of spares that is not stands in.
	client int // in values
	spares []int
}

type requestPart struct {
	value int
	role  Role
}

func (l *layout) plan(fields []Field, options Options) (*plan, error) {
	p := &plan{layout: l}
	for role, name := range options.Columns {
		if l.column(Field{Role: role}, options) < 0 {
			return nil, l.lacks(Field{Named, name})
		}
	}
	if p.time, p.date = l.timeColumns(options); p.time < 0 {
		return nil, l.lacks(Field{Role: Time})
	}
	for i, f := range fields {
		column, inRequest := l.source(f, options)
		if column < 0 {
			return nil, l.lacks(f)
		}
		if p.values = append(p.values, column); inRequest {
			p.fromRequest = append(p.fromRequest, requestPart{i, f.Role})
		} else if f.Role == Client {
			p.client, p.spares = i, l.spareClients(column, options)
		}
	}
	p.needed = make([]bool, len(l.columns))
	for _, column := range slices.Concat([]int{p.time, p.date}, p.values, p.spares) {
		if column >= 0 {
			p.needed[column] = true
		}
	}
	return p, nil
}

func (l *layout) lacks(f Field) error {
	const shown = 40
	mend := ""
	if f.Name == "" {
		mend = fmt.Sprintf("; name one with --field %s=NAME", f.Role)
	}
	names := slices.DeleteFunc(slices.Clone(l.columns), func(name string) bool { return name == "" })
	for i, name := range names {
		if names[i] = explain.Redact(name); f.Role == Time && allTimes([]string{name}) {
			return fmt.Errorf("this %s log starts with a request; add a header row that names its columns, such as time,client", l.format)
		}
	}
	return fmt.Errorf("this %s log has no %v among %.40q%s", l.format, f, names[:min(len(names), shown)], mend)
}
