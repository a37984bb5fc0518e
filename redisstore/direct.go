package redisstore

import (
	"context"
	"errors"
	"time"

	"github.com/weir-go/weir/internal/fleet"
)

// directServer is a server whose client has a [conn] for each connection.
type directServer struct{ server }

// SendBriefly implements [fleet.DirectServer], for a batch of one request.
func (s directServer) SendBriefly(batch *fleet.Batch, patience time.Duration) (rest func()) {
	b := s.backend
	run := b.newRun(batch)
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	run.send(ctx)
	cancel()

	sc := run.scripts[0]
	if sc.command.Err() == nil {
		run.finish(context.Background())
		return nil
	}
	return func() {
		late, isLate := errors.AsType[lateReply](sc.command.Err())
		if !batch.IsWritten() { // there was no time to connect
			run.send(context.Background())
		} else if isLate {
			text, err := late.read()
			sc.command.SetVal(text)
			sc.command.SetErr(err)
		}
		run.finish(context.Background())
	}
}
