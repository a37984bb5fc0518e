package audit

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/cmd/weir/internal/explain"
)

// Bans are those that one rule would have started.
type Bans struct {
	Started int64 `json:"started"`
	Clients int64 `json:"clients"`
	// Refused is the part of the rule's refusals that met a ban.
	Refused    int64          `json:"refused"`
	MostBanned []BannedClient `json:"most_banned"`
}

// BannedClient is one key's bans, and the requests that they refused.
type BannedClient struct {
	Key     string    `json:"key"`
	Bans    int64     `json:"bans"`
	Refused int64     `json:"refused"`
	First   time.Time `json:"first"`
}

// banTally is about one key. Only its partition's replayer writes to it.
type banTally struct {
	started, refused int64
	first            int64 // when the first ban started
}

// newBanTallies returns one for each key, or nil if no rule bans.
func (a *audit) newBanTallies() []banTally {
	for _, rule := range a.registry.rules {
		if policyOf(rule).Ban != nil {
			return make([]banTally, len(a.registry.keys))
		}
	}
	return nil
}

func (r *replayer) canBan(c *claim) bool {
	registry := r.audit.registry
	return policyOf(registry.rules[registry.ruleOf(c)]).Ban != nil
}

func (r *replayer) isBanned(c *claim) bool {
	// A store in memory does not fail.
	d, _ := r.limiters[c.limiter].Peek(r.ctx, r.audit.registry.keys[c.key].text, 1)
	return d.Banned()
}

// countBansAtStart counts the bans that a request has met, and those that its decision has started.
func (r *replayer) countBansAtStart(claims []claim, each []weir.Decision) {
	r.unbanned = r.unbanned[:0]
	for i := range claims {
		c := &claims[i]
		if each[i].Banned() {
			r.bans[c.key].refused++
		} else if r.canBan(c) {
			r.unbanned = append(r.unbanned, c)
		}
	}
	r.countNewBans()
}

// noteUnbanned is called before a step that may start bans, and countNewBans after it.
func (r *replayer) noteUnbanned(claims []claim) {
	r.unbanned = r.unbanned[:0]
	for i := range claims {
		c := &claims[i]
		if r.canBan(c) && !r.isBanned(c) {
			r.unbanned = append(r.unbanned, c)
		}
	}
}

func (r *replayer) countNewBans() {
	for _, c := range r.unbanned {
		if !r.isBanned(c) {
			continue
		}
		key := &r.bans[c.key]
		if key.started == 0 {
			key.first = r.now
		}
		key.started++
	}
}

// describeBans returns nil for a rule that has no ban. It lists the ten keys that were banned most
// often. Ties go by the refusals, and then by the key's text.
func (a *audit) describeBans(rule int, keys []banTally) *Bans {
	const shown = 10
	if policyOf(a.registry.rules[rule]).Ban == nil {
		return nil
	}
	bans := &Bans{MostBanned: []BannedClient{}} // In JSON, no clients are [] and not null.
	var banned []keyID
	for id, key := range keys {
		if key.started > 0 && a.registry.keys[id].rule == rule {
			bans.Started += key.started
			bans.Refused += key.refused
			banned = append(banned, keyID(id))
		}
	}
	bans.Clients = int64(len(banned))
	slices.SortFunc(banned, func(x, y keyID) int {
		return cmp.Or(
			cmp.Compare(keys[y].started, keys[x].started),
			cmp.Compare(keys[y].refused, keys[x].refused),
			cmp.Compare(a.registry.keys[x].text, a.registry.keys[y].text))
	})
	for _, id := range banned[:min(len(banned), shown)] {
		key := keys[id]
		client := BannedClient{Key: a.registry.showKey(id), Bans: key.started, Refused: key.refused, First: utc(key.first)}
		bans.MostBanned = append(bans.MostBanned, client)
	}
	return bans
}

func (b *Bans) String() string {
	if b.Started == 0 {
		return "No client was banned"
	}
	return fmt.Sprintf("%s of %s refused %s",
		explain.Count(b.Started, "ban"), explain.Count(b.Clients, "client"), explain.Count(b.Refused, "request"))
}

// Table starts with its headings. It is nil if no client was banned.
func (b *Bans) Table() [][]string {
	if b == nil || b.Started == 0 {
		return nil
	}
	rows := [][]string{{"Banned most", "bans", "refused by them", "first ban"}}
	for _, c := range b.MostBanned {
		rows = append(rows, []string{explain.Text(c.Key), humanize.Comma(c.Bans), humanize.Comma(c.Refused), c.First.Format(time.RFC3339)})
	}
	return rows
}
