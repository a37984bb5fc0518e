package retry

import (
	"context"
	"io"
	"net/http"

	"github.com/weir-go/weir"
)

// release frees the attempt's places in flight, unless its response has them.
func (c charge) release() {
	if c.ticket != nil {
		c.ticket.DetachPlaces().Release()
	}
}

// holdUntilRead keeps an attempt's places in flight until its response has been read or closed,
// or ctx ends. The response is nil if the attempt failed.
func (c charge) holdUntilRead(ctx context.Context, response *http.Response) {
	hasBody := response != nil && response.Body != nil && response.Body != http.NoBody
	if c.ticket == nil || !c.ticket.HoldsPlaces() || !hasBody {
		return
	}
	permit := c.ticket.DetachPlaces()
	body := &heldBody{ReadCloser: response.Body, permit: permit}
	upgraded, isUpgraded := response.Body.(io.Writer)
	if isUpgraded { // such a connection outlasts ctx
		body.stopWatching = func() bool { return false }
		response.Body = heldConnection{body, upgraded}
		return
	}
	body.stopWatching = context.AfterFunc(ctx, permit.Release)
	response.Body = body
}

// heldBody releases its permit when it ends.
type heldBody struct {
	io.ReadCloser
	permit       *weir.Permit
	stopWatching func() bool
}

// heldConnection is the body of a 101 response, which can also be written to.
type heldConnection struct {
	*heldBody
	io.Writer
}

func (b *heldBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err != nil {
		b.release()
	}
	return n, err
}

func (b *heldBody) Close() error {
	defer b.release()
	return b.ReadCloser.Close()
}

func (b *heldBody) release() {
	b.stopWatching()
	b.permit.Release()
}
