package admit

import (
	"log/slog"
	"sync"
)

// Warnings logs what an interface cannot do for a rule, once for each rule and message. The zero
// value is ready to use, and safe for concurrent use.
type Warnings struct{ logged sync.Map }

type warning struct{ rule, message string }

// Warn logs the message, unless it has done so for that rule before.
func (w *Warnings) Warn(rule, message string) {
	_, wasLogged := w.logged.LoadOrStore(warning{rule, message}, true)
	if !wasLogged {
		slog.Warn(message, "rule", rule)
	}
}
