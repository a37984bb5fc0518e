package weir

import (
	"context"
	"errors"
	"io"

	"github.com/weir-go/weir/driver"
	"github.com/weir-go/weir/internal/engine/algorithm"
	"github.com/weir-go/weir/internal/engine/ban"
)

// BanList implements [driver.BanStore]. Programs use [Limiter.Bans].
func (m *Memory) BanList() *driver.BanList {
	if m.isZero() {
		return nil
	}
	return m.bans
}

// EditBan implements [driver.BanStore]. Programs use [Limiter.Ban] and [Limiter.Unban].
func (m *Memory) EditBan(_ context.Context, edit driver.BanEdit) (changed bool, err error) {
	if m.isZero() {
		return false, errZeroMemory
	}
	if edit.Change == nil {
		return false, errors.New("weir: the edit is empty; use Limiter.Ban or Limiter.Unban")
	}
	return m.bans.Apply(edit)
}

// saveBans writes each record after its length, and then a length of 0.
func (m *Memory) saveBans(w io.Writer) error {
	const bufferBytes = 64 << 10
	var b []byte
	for r := range m.bans.All {
		encoded := r.Encode()
		b = algorithm.AppendNumbers(b, int64(len(encoded)))
		b = append(b, encoded...)
		if len(b) < bufferBytes {
			continue
		}
		if _, err := w.Write(b); err != nil {
			return err
		}
		b = b[:0]
	}
	_, err := w.Write(algorithm.AppendNumbers(b, 0))
	return err
}

func (m *Memory) loadBans(d *algorithm.Decoder, now int64) {
	for {
		size := d.Number(0, ban.MaxEncodedBytes)
		if size == 0 {
			return
		}
		r, err := ban.Decode(d.Bytes(int(size)))
		if err != nil {
			d.Failed = true
			return
		}
		m.bans.Merge(&r, now)
	}
}
