package grpclimit

import (
	"context"
	"net/http"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/weir-go/weir/internal/admit"
	"github.com/weir-go/weir/internal/counting"
	"github.com/weir-go/weir/internal/usage"
)

// watcher follows the response of a call, and tells the ticket its outcome. The status is known
// only when the handler returns, and the ticket has it before the client does.
type watcher struct {
	ticket   *admit.Ticket
	warnings *admit.Warnings
	ctx      context.Context // the handler's
	status   int             // 0 after a panic, or if the client has left first

	mu    sync.Mutex // a goroutine of the handler may still be sending when that returns
	size  int64
	terms map[*usage.Source][]term
	// isOpaque says that a message was not protobuf, so neither its size nor its fields are known.
	isOpaque bool
}

func newWatcher(ticket *admit.Ticket, warnings *admit.Warnings) *watcher {
	w := &watcher{ticket: ticket, warnings: warnings, ctx: ticket.Context(), terms: map[*usage.Source][]term{}}
	for _, source := range ticket.Sources() {
		w.terms[source] = termsOf(source)
	}
	return w
}

// noteMessage takes a message as package grpc has it, which is of any type.
func (w *watcher) noteMessage(sent any) {
	w.mu.Lock()
	defer w.mu.Unlock()
	message, isProtobuf := sent.(proto.Message)
	if !isProtobuf {
		w.isOpaque = true
		return
	}
	countsBytes := false
	for source, terms := range w.terms {
		countsBytes = countsBytes || source.Kind() == usage.Bytes
		for i := range terms {
			terms[i].read(message.ProtoReflect())
		}
	}
	if countsBytes {
		w.size += int64(proto.Size(message))
	}
}

// noteEnd takes the handler's error.
func (w *watcher) noteEnd(err error) { w.status = statusOf(w.ctx, err) }

// statusOf is the HTTP status that stands for a handler's error, or 0 if the client has hung up. A
// deadline is the client's own choice, so to pass it is to hang up.
func statusOf(ctx context.Context, err error) int {
	if ctx.Err() != nil {
		return 0
	}
	result, isStatus := status.FromError(err)
	if !isStatus {
		result = status.FromContextError(err) // as the server does
	}
	return counting.StatusOfCode(uint32(result.Code()))
}

func (w *watcher) finish() {
	w.ticket.Respond(w.status)
	outcome := admit.Outcome{Figure: w.figure, Partial: w.status == 0}
	_ = w.ticket.Finish(outcome) // the gate has logged any error
}

func (w *watcher) figure(source *usage.Source) (int64, bool) {
	if source.Kind() == usage.Header {
		return w.metadataFigure(source)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.isOpaque {
		w.warn(source, "settle can read only protobuf messages, so the estimate stands")
		return 0, false
	}
	if source.Kind() == usage.Bytes {
		return w.size, true
	}
	return sumOf(w.terms[source])
}

// sentMetadata is what the server's own stream offers. To wrap that stream would break
// [grpc.SetSendCompressor].
type sentMetadata interface {
	Header() (metadata.MD, error)
	Trailer() metadata.MD
}

func (w *watcher) metadataFigure(source *usage.Source) (int64, bool) {
	stream, isVisible := grpc.ServerTransportStreamFromContext(w.ctx).(sentMetadata)
	if !isVisible {
		w.warn(source, "settle cannot see the response's metadata, as something has replaced the transport's stream, so the estimate stands")
		return 0, false
	}
	header, _ := stream.Header() // which does not fail on a server
	return source.NewReader(http.Header(header)).Figure(http.Header(stream.Trailer()))
}

func (w *watcher) warn(source *usage.Source, message string) {
	for i := range w.ticket.Claims {
		if w.ticket.Policy(i).Settle == source {
			w.warnings.Warn(w.ticket.Claims[i].Limiter.Name(), message)
		}
	}
}

type watchedStream struct {
	admittedStream
	watcher *watcher
}

// SendMsg notes the message first, as its figure is owed even if the client has left.
func (s watchedStream) SendMsg(message any) error {
	s.watcher.noteMessage(message)
	return s.admittedStream.SendMsg(message)
}
