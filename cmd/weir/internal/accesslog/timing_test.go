package accesslog

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

// describeOutcome gives the start, the length, the status and the size of a log's one request.
func describeOutcome(t *testing.T, text string, options Options) string {
	log, err := Open(strings.NewReader(text), options)
	if err != nil {
		t.Fatal(err)
	}
	timing, err := log.Timing()
	if err != nil {
		return "no duration"
	}
	fields := []Field{timing.Field}
	for _, role := range []Role{Status, Bytes} {
		if log.Lacks(Field{Role: role}) == nil {
			fields = append(fields, Field{Role: role})
		}
	}
	var description string
	_, err = log.Read(t.Context(), fields, func() Sink {
		return func(r *Record) error {
			start, length, _ := timing.Span(r.Time, r.Values[0])
			description = fmt.Sprintf("%s %v %s", time.Unix(0, start).UTC().Format("05.999"), length, r.Values[1:])
			return nil
		}
	})
	if err != nil {
		t.Fatal(err)
	}
	return description
}

// Each sample's time is 5 seconds past the minute.
func TestWhenRequestsStartAndEnd(t *testing.T) {
	const (
		common   = `203.0.113.9 - - [03/Nov/2026:09:00:05 +0000] "GET / HTTP/1.1" 401 77`
		combined = common + ` "-" "agent 9.000 9ms"`
		haproxy  = `lb haproxy[7]: 203.0.113.9:1 [03/Nov/2026:09:00:05.000] web app/one `

		fromStart = "05 1.5s [401 77]"
		toEnd     = "03.5 1.5s [401 77]"
	)
	for _, test := range []struct {
		name, text string
		options    Options
		want       string
	}{
		{name: "combined", text: combined, want: "no duration"},
		{name: "Apache's combinedio", text: combined + " 300 400", want: "no duration"},
		{name: "Apache's %D", text: combined + " 1500000", want: fromStart},
		{name: "Apache's %D after the common format", text: common + " 1500000", want: fromStart},
		{name: "nginx", text: combined + ` "192.0.2.1" 1.500 1.400`, want: toEnd},
		{name: "nginx with labels", text: combined + ` rt=1.500 uct="0.001"`, want: toEnd},
		{name: "ingress-nginx", text: combined + " 99 1.500 [web] [] 10.0.0.3:80 9 1.400 200 ab", want: toEnd},
		{name: "Traefik", text: combined + ` 7 "web@docker" "http://10.0.0.3" 1500ms`, want: fromStart},
		{name: "a log_format", text: "1793696405.000 401 77 1.500", options: Options{Format: "$msec $status $body_bytes_sent $request_time"}, want: toEnd},
		{name: "Envoy", text: `[2026-11-03T09:00:05.000Z] "POST /a HTTP/2" 401 - 154 77 1500 100 "-" "a" "id" "h" "10.0.0.3:80"`, want: fromStart},
		{name: "HAProxy", text: haproxy + `10/0/30/69/1500 401 77 - - ---- 1/1/1/1/0 0/0 "GET /a HTTP/1.1"`, want: fromStart},
		{name: "HAProxy's TCP", text: haproxy + `0/0/+1500 +77 -- 0/0/0/0/3 0/0`, want: "05 1.5s [77]"},
		{name: "ALB", text: `h2 2026-11-03T09:00:06.5Z app/x 203.0.113.9:1 10.0.0.3:80 0.0 0.2 0.0 401 401 34 77 "GET https://h/a HTTP/2.0" "a" c TLSv1.2 arn "R" "-" "-" 0 2026-11-03T09:00:05.0Z "forward"`, want: fromStart},
		{name: "ELB", text: `2026-11-03T09:00:05.0Z lb 203.0.113.9:1 10.0.0.3:80 0.25 1.25 -1 401 401 0 77 "GET http://a/ HTTP/1.1" "curl" - -`, want: fromStart},
		{name: "IIS", text: "#Fields: date time sc-status sc-bytes time-taken\n2026-11-03 09:00:05 401 77 1500", want: toEnd},
		{name: "CloudFront", text: "#Fields: date time x-edge-location sc-status sc-bytes time-taken\n2026-11-03\t09:00:05\tLHR\t401\t77\t1.500", want: toEnd},
		{name: "Caddy", text: `{"ts":1793696405,"logger":"http.log.access","request":{"uri":"/"},"duration":1.5,"size":77,"status":401}`, want: toEnd},
		{name: "Traefik's JSON", text: `{"DownstreamContentSize":77,"DownstreamStatus":401,"Duration":1500000000,"StartUTC":"2026-11-03T09:00:05Z","time":"2026-11-03T09:00:06Z"}`, want: fromStart},
		{name: "Envoy's JSON", text: `{"start_time":"2026-11-03T09:00:05Z","response_code":401,"response_flags":"-","bytes_sent":77,"duration":1500}`, want: fromStart},
		{name: "Cloudflare", text: `{"EdgeStartTimestamp":1793696405000000000,"EdgeEndTimestamp":1793696406500000000,"EdgeResponseStatus":401,"EdgeResponseBytes":77}`, want: fromStart},
		{name: "Google", text: `{"httpRequest":{"status":401,"responseSize":"77","latency":"1.500s"},"timestamp":"2026-11-03T09:00:05Z"}`, want: fromStart},
		{name: "a unit in the name", text: "time,Latency (ms),status,bytes\n1793696405,1500,401,77", want: fromStart},
		{name: "an unreadable duration", text: "time,duration,status,bytes\n1793696405,15 ms,401,77", want: "05 0s [401 77]"},
		{
			name: "options", text: "time,took,status,bytes\n1793696405,1500,401,77", want: toEnd,
			options: Options{Columns: map[Role]string{Duration: "took"}, DurationUnit: time.Millisecond, TimeMarks: AtEnd},
		},
	} {
		got := describeOutcome(t, test.text, test.options)
		if got != test.want {
			t.Errorf("%s: got %q, want %q", test.name, got, test.want)
		}
	}
}
