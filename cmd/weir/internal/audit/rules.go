package audit

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/cmd/weir/internal/extsort"
)

// rulesAnswer says who the rules would have refused. Every report has it.
type rulesAnswer struct{}

func (rulesAnswer) wanted(*Config) bool { return true }

func (rulesAnswer) limits(a *audit) []weir.Limit {
	var limits []weir.Limit
	for _, limiter := range a.registry.limiters {
		limits = append(limits, limiter.limits...)
	}
	return limits
}

func (rulesAnswer) compute(ctx context.Context, a *audit) error {
	var mu sync.Mutex
	keys := make([]keyTally, len(a.registry.keys))
	bans := a.newBanTallies()
	total := a.newTally(keys)
	decisions := a.newDecisionWriter()

	err := a.partitions.Each(ctx, func(ctx context.Context, p *extsort.Partition) error {
		part := a.newTally(keys)
		if err := a.replayRules(ctx, p, part, bans, decisions); err != nil {
			return err
		}
		mu.Lock()
		defer mu.Unlock()
		total.merge(part)
		return nil
	})
	if err != nil {
		return err
	}
	if decisions != nil {
		if err := decisions.flush(); err != nil {
			return err
		}
	}
	return a.reportRules(ctx, total, bans)
}

func (a *audit) replayRules(ctx context.Context, p *extsort.Partition, t *tally, bans []banTally, decisions *decisionWriter) error {
	r := a.newReplayer(ctx, p, nil)
	defer r.close()
	r.bans = bans
	cursor := p.Cursor(ctx)
	for e := peekEvent(cursor); e != nil; e = peekEvent(cursor) {
		claims := a.registry.claimsOf(e.claimSet())
		if err := r.decide(e, claims); err != nil {
			return err
		}
		t.add(e, claims, r.ticket)
		if decisions != nil {
			if err := decisions.write(e, claims, r.ticket); err != nil {
				return err
			}
		}
		cursor.Advance()
	}
	return r.complete(cursor)
}

// reportRules fills in the report from the tally of all partitions.
func (a *audit) reportRules(ctx context.Context, total *tally, bans []banTally) error {
	mostRefused := a.mostRefused(total.keys)
	peaks, err := a.measureRulePeaks(ctx, slices.Concat(mostRefused...))
	if err != nil {
		return err
	}

	r := a.report
	r.Allowed = r.Requests - total.refused
	r.Refused = total.refused
	r.From = utc(a.times.first)
	r.To = utc(a.times.last)
	r.timeline = total.timeline
	r.Clients = a.registry.clients
	if a.ByKey {
		r.Clients = int64(len(total.keys))
	}

	var firstEnforced *refusedEvent
	for i, rule := range a.registry.rules {
		tally := &total.rules[i]
		r.Rules = append(r.Rules, RuleReport{
			Name:         rule.Name,
			Shadow:       rule.Shadow,
			Limits:       a.registry.ownLimiter(i).limits,
			Allowed:      tally.allowed,
			FirstRefusal: a.describeRefusal(tally.firstRefusal),
			PeakWindow:   peaks.windows[i].String(),
			MostRefused:  a.describeClients(mostRefused[i], total.keys, peaks),
			Queue:        tally.delays.queue(),
			Bans:         a.describeBans(i, bans),
			Gaps:         a.gaps[i],
		})
		if !rule.Shadow {
			firstEnforced = earlier(firstEnforced, tally.firstRefusal)
		}
	}
	r.FirstRefusal = a.describeRefusal(firstEnforced)
	a.addKeysToRules(total.keys, peaks)
	return nil
}

// addKeysToRules fills in those figures of each rule's report that are sums over its keys.
func (a *audit) addKeysToRules(keys []keyTally, peaks *peakMeter) {
	for id, key := range keys {
		rule := &a.report.Rules[a.registry.keys[id].rule]
		rule.Clients++
		rule.Requests += key.requests
		rule.Refused += key.refused
		if key.refused > 0 {
			rule.ClientsAffected++
		}
		if a.AllPeaks {
			rule.peaks = append(rule.peaks, peaks.keys[id].peak)
		}
	}
}

// mostRefused has, for each rule, the ten keys that it refused most. Ties go by the key's text.
func (a *audit) mostRefused(keys []keyTally) [][]keyID {
	const shown = 10
	rank := func(x, y keyID) int {
		if keys[x].refused != keys[y].refused {
			return cmp.Compare(keys[y].refused, keys[x].refused)
		}
		return cmp.Compare(a.registry.keys[x].text, a.registry.keys[y].text)
	}
	byRule := make([][]keyID, len(a.registry.rules))
	for id, key := range keys {
		if key.refused == 0 {
			continue
		}
		rule := a.registry.keys[id].rule
		at, _ := slices.BinarySearchFunc(byRule[rule], keyID(id), rank)
		top := slices.Insert(byRule[rule], at, keyID(id))
		byRule[rule] = top[:min(len(top), shown)]
	}
	return byRule
}

func (a *audit) describeClients(ids []keyID, keys []keyTally, peaks *peakMeter) []Client {
	clients := []Client{} // In JSON, no clients are [] and not null.
	for _, id := range ids {
		clients = append(clients, Client{
			Key:      a.registry.showKey(id),
			Requests: keys[id].requests,
			Refused:  keys[id].refused,
			Peak:     peaks.keys[id].peak,
		})
	}
	return clients
}

func (a *audit) describeRefusal(refused *refusedEvent) *Refusal {
	if refused == nil {
		return nil
	}
	rule := a.registry.keys[refused.key].rule
	return &Refusal{
		Time:  utc(refused.event.time()),
		Key:   a.registry.showKey(refused.key),
		File:  a.Inputs[refused.event.file()].Name,
		Line:  refused.event.line(),
		Rule:  a.registry.rules[rule].Name,
		Limit: refused.limit,
	}
}
