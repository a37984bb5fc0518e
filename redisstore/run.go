package redisstore

import (
	"context"

	"github.com/redis/go-redis/v9"

	"github.com/weir-go/weir/internal/fleet"
)

// run is the scripts of one batch. They go through the link's client, which in a cluster
// follows a slot that has moved.
type run struct {
	backend *backend
	link    *link
	layout  layout
	batch   *fleet.Batch
	scripts []*script
}

// newRun puts a batch's requests into as few scripts as the layout allows.
func (b *backend) newRun(batch *fleet.Batch) run {
	r := run{backend: b, layout: layout(b.layout.Load()), link: b.link.Load(), batch: batch}
	if r.layout == oneServer || len(batch.Requests) == 1 {
		sc := r.addScript(batch.Requests[0].Entries[0].State.Key)
		for _, request := range batch.Requests {
			sc.addRequest(request, b.config)
		}
		return r
	}
	byKey := make(map[fleet.Digest]*script, len(batch.Requests))
	for _, request := range batch.Requests {
		key := request.Entries[0].State.Key
		if byKey[key] == nil {
			byKey[key] = r.addScript(key)
		}
		byKey[key].addRequest(request, b.config)
	}
	return r
}

func (r *run) addScript(key fleet.Digest) *script {
	sc := scripts.Get().(*script)
	if r.layout == behindProxy {
		sc.key(redisKey{state: fleet.StateID{Key: key}, role: anchorKey}, false)
	}
	r.scripts = append(r.scripts, sc)
	return sc
}

// send sends the scripts by their hash, in one round trip.
func (r *run) send(ctx context.Context) {
	for _, sc := range r.scripts {
		args := sc.forEval(r.batch, r.backend)
		args[0] = "evalsha"
		args[1] = decideHash()
		sc.command = unretried{redis.NewStringCmd(ctx, args...)}
	}
	r.process(ctx, r.scripts)
}

// finish sends the source for the scripts that Redis did not have, and so did not run.
// Then it gives every request its results.
func (r *run) finish(ctx context.Context) {
	var missing []*script
	for _, sc := range r.scripts {
		if err := sc.command.Err(); err != nil && redis.HasErrorPrefix(err, "NOSCRIPT") {
			args := sc.command.Args()
			args[0] = "eval"
			args[1] = decideSource()
			sc.command = unretried{redis.NewStringCmd(ctx, args...)}
			missing = append(missing, sc)
		}
	}
	if len(missing) > 0 {
		r.batch.Heard()
		r.process(ctx, missing)
	}

	failed := false
	for _, sc := range r.scripts {
		sc.answer()
		if err := sc.command.Err(); err != nil {
			failed = true
			if r.layout == oneServer && isCrossSlot(err) {
				r.backend.wasSharded(sc.requests)
			}
		}
		sc.release()
	}
	if failed && r.link.cluster != nil {
		r.link.cluster.ReloadState(context.Background()) // in the background: a replica may have taken over
	}
}

// process leaves each command's error in that command.
func (r *run) process(ctx context.Context, scripts []*script) {
	if len(scripts) == 1 {
		_ = r.link.client.Process(ctx, scripts[0].command)
		return
	}
	pipeline := r.link.client.Pipeline()
	for _, sc := range scripts {
		_ = pipeline.Process(ctx, sc.command)
	}
	_, _ = pipeline.Exec(ctx)
}
