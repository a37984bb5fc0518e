package driver

import (
	"context"

	"github.com/weir-go/weir/internal/engine/ban"
)

// BanStore is a [Store] that also keeps bans. Limiters look for it in weir.New, so a store that
// wraps another must pass both methods on. On any other store, banning is an error.
type BanStore interface {
	Store

	// BanList returns this process's copy of all bans, which is the same list every time.
	// Decisions read it, and automatic bans start in it, without asking the store.
	BanList() *BanList

	// EditBan makes a change by hand, and reports whether that changed anything. If it returns no
	// error, the change is in the list, and will reach every process that shares the store.
	EditBan(ctx context.Context, edit BanEdit) (changed bool, err error)
}

// BanList holds a store's bans in memory. A store that serves one process can take the list of a
// weir.Memory, and leave EditBan to that too.
type BanList = ban.List

// BanEdit is a change to the ban of one key.
type BanEdit = ban.Edit
