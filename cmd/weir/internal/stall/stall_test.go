package stall

import (
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"testing/synctest"
	"time"
)

func TestASlowReaderIsKeptAndOneThatStopsIsNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		go func() {
			for range 10 {
				time.Sleep(Timeout / 2)
				_, _ = io.CopyN(io.Discard, far, 1)
			}
		}()
		start := time.Now()
		n, err := Conn{near, Timeout}.Write(make([]byte, 11))
		stalledFor := time.Since(start) - 5*Timeout
		if n != 10 || !errors.Is(err, os.ErrDeadlineExceeded) || stalledFor < Timeout*3/4 || stalledFor > Timeout {
			t.Errorf("it wrote %d bytes, and after a stall of %v gave %v", n, stalledFor, err)
		}
	})
}
