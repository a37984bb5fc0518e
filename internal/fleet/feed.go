package fleet

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"time"
)

// A feed is a sequence of changes in the store, which every node reads in order. It knows nothing
// of what a change means.
//
// In the store it is a sequence of blocks. A block is the length of its changes, each change after
// its own length, and a random stamp. Lengths are four bytes, little-endian. A reader that no
// longer finds the last stamp where it read it knows that the feed has been lost, has fallen
// behind or has been trimmed, and reads it again from the start.

const (
	// maxBlockBytes is the most that the changes of a block take, with their lengths.
	maxBlockBytes = 64 << 10

	// pageBytes is the most that is read at once. It has room for any block.
	pageBytes = 4 * maxBlockBytes

	lengthBytes = 4
	stampBytes  = 8
)

// FeedStorage holds the bytes of one feed. Its errors are like those of a [Backend].
type FeedStorage interface {
	// Read returns up to size bytes from a position. It reports false if the position's stamp is
	// not just before it.
	Read(ctx context.Context, from Position, size int) (page []byte, found bool, err error)

	// Append adds a block, and keeps the feed for at least lifetime. It may add it twice.
	Append(ctx context.Context, block []byte, lifetime time.Duration) error

	// Trim drops all that is before a position, if its stamp is there, and keeps the rest for lifetime.
	Trim(ctx context.Context, before Position, lifetime time.Duration) error
}

// Position is the end of a block. The zero value is the start of a feed.
type Position struct {
	Offset int64
	Stamp  string
}

var errDamagedFeed = errors.New("the feed of changes is damaged; delete it from the store, and the nodes will write it again")

// feedReader follows a feed. It is not safe for concurrent use.
type feedReader struct {
	storage  FeedStorage
	position Position
	changes  int // before the position
}

// feedPage is the result of one read.
type feedPage struct {
	changes    [][]byte
	isLast     bool // the reader has caught up
	startsOver bool // what the reader had read may be gone, and its next page is the first
}

func (r *feedReader) next(ctx context.Context) (feedPage, error) {
	data, found, err := r.storage.Read(ctx, r.position, pageBytes)
	if err != nil {
		return feedPage{}, err
	}
	if !found {
		r.position = Position{}
		r.changes = 0
		return feedPage{startsOver: true}, nil
	}

	page := feedPage{isLast: len(data) < pageBytes}
	position := r.position
	for {
		body, rest, isWhole := cutSized(data)
		if !isWhole || len(rest) < stampBytes {
			break
		}
		page.changes, err = appendChanges(page.changes, body)
		if err != nil {
			return feedPage{}, err
		}
		position.Offset += int64(lengthBytes + len(body) + stampBytes)
		position.Stamp = string(rest[:stampBytes])
		data = rest[stampBytes:]
	}
	// Only the end of a full page can cut a block short.
	if len(data) > 0 && (page.isLast || position == r.position) {
		return feedPage{}, errDamagedFeed
	}
	r.position = position
	r.changes += len(page.changes)
	return page, nil
}

func appendChanges(changes [][]byte, body []byte) ([][]byte, error) {
	for len(body) > 0 {
		change, rest, isWhole := cutSized(body)
		if !isWhole {
			return nil, errDamagedFeed
		}
		changes = append(changes, change)
		body = rest
	}
	return changes, nil
}

// cutSized splits off the bytes that follow a length.
func cutSized(data []byte) (sized, rest []byte, isWhole bool) {
	if len(data) < lengthBytes {
		return nil, nil, false
	}
	size := binary.LittleEndian.Uint32(data)
	data = data[lengthBytes:]
	if uint64(size) > uint64(len(data)) {
		return nil, nil, false
	}
	return data[:size], data[size:], true
}

func appendSized(to, sized []byte) []byte {
	to = binary.LittleEndian.AppendUint32(to, uint32(len(sized)))
	return append(to, sized...)
}

// feedBlock gathers changes for one append. The zero value is empty.
type feedBlock struct{ body []byte }

// add reports false if the block has no room for the change.
func (b *feedBlock) add(change []byte) bool {
	if len(b.body)+lengthBytes+len(change) > maxBlockBytes {
		return false
	}
	b.body = appendSized(b.body, change)
	return true
}

func (b *feedBlock) isEmpty() bool { return len(b.body) == 0 }

// stamped is the block as it is stored.
func (b *feedBlock) stamped() []byte {
	var stamp [stampBytes]byte
	_, _ = rand.Read(stamp[:]) // this never fails
	return append(appendSized(nil, b.body), stamp[:]...)
}
