package server

import (
	"bytes"
	"log/slog"
	"strings"
	"testing"

	"github.com/weir-go/weir/shed"
)

func TestAnOverloadWithPausesIsLoggedOnce(t *testing.T) {
	var text bytes.Buffer
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(slog.NewTextHandler(&text, nil)))

	log := overloadLog{shed: 2}
	for _, total := range []int64{2, 5, 5, 5, 9, 9, 9, 9, 9} {
		log.note(shed.Stats{}, total)
	}
	if strings.Count(text.String(), "\n") != 1 || !strings.Contains(text.String(), "is overloaded") {
		t.Fatalf("the log has:\n%s", &text)
	}
	log.note(shed.Stats{}, 9)
	if !strings.Contains(text.String(), `has ended" shed=7`) {
		t.Errorf("the log has:\n%s", &text)
	}
}
