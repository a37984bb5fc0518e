package explain

import (
	"fmt"
	"io"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/rules"
)

// SheddingGaps says where a shed section has no effect.
const SheddingGaps = "only weir proxy and the Go middleware shed; the JSON API, forward auth, Envoy's service and the audit ignore the shed section"

func writeShedding(w io.Writer, set *rules.Set) {
	row := rowWriter(w)
	s := set.Shedding()
	fmt.Fprintln(w, "\nUnder overload, requests that the rules allow wait briefly or are shed with 503.")
	if len(s.FairBy) == 0 {
		row("shares", "nothing out: all requests are one tenant's")
	} else {
		row("shares", "the service fairly "+byKey(s.FairBy))
	}
	for _, p := range s.Priorities {
		row(p.Priority.String(), "priority for "+Text(p.Match.String()))
	}
	if len(s.Priorities) > 0 {
		row("order", "the first priority that matches wins; with none, it is normal")
	}
	if len(set.Exempt()) > 0 {
		row("exempt", "clients never wait, and are never shed")
	}
	row("note", SheddingGaps)
}

func writeClass(w io.Writer, set *rules.Set, r *rules.Request) {
	class, isSubject := set.Classify(*r, weir.PriorityNormal)
	if !isSubject {
		fmt.Fprintln(w, "It is never shed, as its client is exempt.")
		return
	}
	fmt.Fprintf(w, "Under overload, it has %v priority.\n", class.Priority)
}
