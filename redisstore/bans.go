package redisstore

import (
	"context"
	"errors"

	"github.com/weir-go/weir/driver"
)

// BanList implements [driver.BanStore]. Programs use weir.Limiter.Bans.
func (s *Store) BanList() *driver.BanList {
	if s.isZero() {
		return nil
	}
	return s.fleet.BanList()
}

// EditBan implements [driver.BanStore]. Programs use weir.Limiter.Ban and Unban.
func (s *Store) EditBan(ctx context.Context, edit driver.BanEdit) (changed bool, err error) {
	if s.isZero() || s.closed.Load() {
		return false, ErrClosed
	}
	if edit.Change == nil {
		return false, errors.New("redisstore: the edit is empty; use weir.Limiter.Ban or Unban")
	}
	return s.fleet.EditBan(ctx, edit)
}
