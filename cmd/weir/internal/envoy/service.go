// Package envoy is Envoy's rate limit service, version 3, with the config format of
// envoyproxy/ratelimit. It turns descriptors into claims, and counts nothing itself.
package envoy

import (
	"context"
	"errors"
	"slices"
	"time"

	commonpb "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rlspb "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/internal/gate"
)

// HealthName is the name under which Envoy's service reports its health.
const HealthName = "ratelimit"

// Options are the switches that Envoy's service takes from its environment.
type Options struct {
	Shadow   bool // the overall code is always OK
	Quota    bool // every descriptor is in quota mode
	Metadata bool // replies carry dynamic metadata
	Headers  bool // replies add RateLimit-Limit, -Remaining and -Reset
}

// Source gives the config that is in force, and why a newer one is not.
type Source interface {
	Current() *Config
	Err() error
}

// Service answers Envoy.
type Service struct {
	rlspb.UnimplementedRateLimitServiceServer
	store   weir.Store
	source  Source
	options Options
	metrics metrics
}

// NewService returns a service whose configs are bound to store.
func NewService(store weir.Store, source Source, options Options) *Service {
	return &Service{store: store, source: source, options: options}
}

// Register adds the service to a server.
func (s *Service) Register(server *grpc.Server) { rlspb.RegisterRateLimitServiceServer(server, s) }

// ShouldRateLimit implements the service.
func (s *Service) ShouldRateLimit(ctx context.Context, request *rlspb.RateLimitRequest) (*rlspb.RateLimitResponse, error) {
	switch n := len(request.GetDescriptors()); {
	case request.GetDomain() == "":
		return nil, status.Error(codes.InvalidArgument, "the domain is empty; set domain in Envoy's rate limit filter")
	case n == 0 || n > weir.MaxClaims:
		return nil, status.Errorf(codes.InvalidArgument, "the request has %d descriptors; send 1 to %d", n, weir.MaxClaims)
	}
	descriptors := slices.Grow(make([]descriptor, 0, 2), len(request.Descriptors))[:len(request.Descriptors)]
	if err := s.resolve(request, descriptors); err != nil {
		return nil, err
	}
	refused, err := s.decide(ctx, descriptors)
	switch {
	case errors.Is(err, errTooManyClaims):
		return nil, err
	case err != nil && ctx.Err() != nil:
		return nil, status.FromContextError(ctx.Err()).Err()
	case err != nil:
		gate.LogError(ctx, err)
		s.metrics.errors.Add(1)
		return nil, status.Error(codes.Unavailable, "the rate limit could not be decided; the server's log has the cause")
	}
	s.metrics.observe(descriptors)
	return s.reply(request, descriptors, refused), nil
}

// resolve makes each descriptor's claim.
func (s *Service) resolve(request *rlspb.RateLimitRequest, descriptors []descriptor) (err error) {
	domain := s.source.Current().domains[request.Domain]
	if domain == nil {
		s.metrics.unknownDomain.Add(1)
		return nil
	}
	var replaced []string
	for i, pb := range request.Descriptors {
		d := &descriptors[i]
		if pb.GetLimit() == nil {
			d.match = domain.find(pb.GetEntries())
		} else if d.match, err = s.override(domain, pb); err != nil {
			return err
		}
		if d.node != nil {
			replaced = append(replaced, d.limit.replaces...)
		}
	}
	for i, pb := range request.Descriptors {
		d := &descriptors[i]
		if d.node == nil || d.limit.limiter == nil {
			continue
		} else if slices.Contains(replaced, d.limit.name) {
			d.node = nil
			continue
		}
		d.readHits(pb, request.HitsAddend)
		if d.shadow || d.quota || s.options.Quota {
			d.makeClaims(weir.Shadow)
		} else {
			d.makeClaims(weir.Enforce)
		}
	}
	return nil
}

func (s *Service) isQuota(d *descriptor) bool {
	return d.claim.Limiter != nil && (d.quota || s.options.Quota)
}

// override is a descriptor that brings its own limit. Its metric has the keys alone.
func (s *Service) override(domain *node, pb *commonpb.RateLimitDescriptor) (match, error) {
	own, multiple := pb.Limit, time.Duration(1)
	if own.GetUnitMultiplier() != nil {
		multiple = time.Duration(own.UnitMultiplier.Value)
	}
	unit := unitLength(own.GetUnit().String())
	if unit == 0 || multiple == 0 || multiple > weir.MaxPeriod/unit {
		return match{}, status.Errorf(codes.InvalidArgument,
			"a descriptor's limit is per %d × unit %v; use SECOND, MINUTE, HOUR, DAY, MONTH or YEAR, for at most 366 days", int64(multiple), own.GetUnit())
	}
	l := new(limit)
	err := l.bind(s.store, domain.name, weir.FixedWindow(int64(own.GetRequestsPerUnit()), multiple*unit))
	m, key := match{node: &node{name: domain.name, limit: l}, metric: domain.name}, []byte(nil)
	for _, e := range pb.GetEntries() {
		key, m.metric = appendEntry(key, entry{e.GetKey(), e.GetValue()}), m.metric+"."+e.GetKey()
	}
	m.key = string(key)
	return m, err
}

// decide refuses if any ordinary descriptor is over its limit, or all in quota mode are.
func (s *Service) decide(ctx context.Context, descriptors []descriptor) (refused bool, err error) {
	if err := ask(ctx, descriptors); err != nil {
		return false, err
	}
	var quotas, spent int
	for i := range descriptors {
		d := &descriptors[i]
		if d.claim.Limiter == nil {
			continue
		}
		d.over = d.isOver()
		refuses := d.over && !d.shadow
		if !s.isQuota(d) {
			refused = refused || refuses
			continue
		}
		quotas++
		if refuses {
			spent++
		}
	}
	refused = refused || (quotas > 0 && spent == quotas)

	for i := range descriptors {
		err = errors.Join(err, descriptors[i].finish(ctx, refused))
	}
	return refused, err
}

// ask puts the claims of all descriptors to the store in one call.
func ask(ctx context.Context, descriptors []descriptor) error {
	claims := make([]weir.Claim, 0, 4)
	results := make([]*weir.Decision, 0, 4)
	for i := range descriptors {
		d := &descriptors[i]
		if d.claim.Limiter != nil {
			claims = append(claims, d.claim)
			results = append(results, &d.decision)
		}
		if d.tallyClaim.Limiter != nil {
			claims = append(claims, d.tallyClaim)
			results = append(results, &d.tallyDecision)
		}
	}
	if len(claims) > weir.MaxClaims {
		return errTooManyClaims
	}
	each := slices.Grow(make([]weir.Decision, 0, 4), len(claims))[:len(claims)]
	if _, err := weir.AllowEach(ctx, claims, each); err != nil {
		return err
	}
	for i, result := range results {
		*result = each[i]
	}
	return nil
}

var errTooManyClaims = status.Errorf(codes.InvalidArgument,
	"the request has too many descriptors; send up to %d, of which each with Weir's own limits counts as two", weir.MaxClaims)
