package admit

import (
	"log/slog"
	"sync"

	"github.com/weir-go/weir"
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

// WarnEach is [Warnings.Warn] for each of the claims' rules that the message concerns.
func (w *Warnings) WarnEach(claims []weir.Claim, concerns func(rule string) bool, message string) {
	for _, claim := range claims {
		rule := claim.Limiter.Name()
		if concerns(rule) {
			w.Warn(rule, message)
		}
	}
}
