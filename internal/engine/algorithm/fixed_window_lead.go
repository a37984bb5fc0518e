package algorithm

// A store's time never runs backwards, so once the wall clock has been set back, the store
// is ahead of it by a lead. Fixed windows keep to the wall clock, because people expect a
// daily quota to return at midnight.

// StepAhead is Step at a time that is lead ahead of the wall clock.
func (s *Window) StepAhead(p *Params, now, lead, cost int64, mode Mode) Verdict {
	offset := s.followWall(p, now, lead)
	return s.Step(p, now-offset, cost, mode)
}

// RefundAhead is Refund for times that are lead ahead of the wall clock.
func (s *Window) RefundAhead(p *Params, now, lead, amount, at int64) {
	offset := s.followWall(p, now, lead)
	s.Refund(p, now-offset, amount, at-offset, Verdict{})
}

// followWall returns how much to take off a time that is lead ahead of the wall clock.
//
// The answer is mostly lead. But the clock may have gone back by many windows, and a key
// must not wait for it to return. A window that was open before such a step lasts as long as
// it would have without it, and is then cleared. For example, if the clock goes back from
// 12:00:40 to 11:00:40, the minute that was open ends after 20 s, and not after an hour.
func (s *Window) followWall(p *Params, now, lead int64) (offset int64) {
	predatesStep := lead > p.Period && s.end > p.WindowEnd(now-lead)
	if !predatesStep {
		return lead
	}
	if now < s.end {
		return 0
	}
	*s = Window{}
	return lead
}
