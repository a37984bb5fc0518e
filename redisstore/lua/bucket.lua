-- A bucket owes whole tokens and a part of one, in 1/period, and repays them at a rate:
-- format, seen, whole, part, rate. A caller's step under another count keeps the debt and
-- changes the rate, whatever its verdict.
--
-- A bucket whose rate has been lowered has format 2, which adds the last time of that.
-- A node's figure from before then may have been repaid faster than the node can know.
kinds[1] = function()
  local SLOWED_AT = 34

  -- encode returns the state that follows another, at time t.
  local function encode(state, t, whole, part, rate, rateBefore)
    if rate < rateBefore then
      return pack('<Bddddd', LONGER_FORMAT, t, whole, part, rate, t)
    elseif state and byte(state) == LONGER_FORMAT then
      return pack('<Bddddd', LONGER_FORMAT, t, whole, part, rate, (read('<d', state, SLOWED_AT)))
    end
    return pack('<Bdddd', FORMAT, t, whole, part, rate)
  end

  local function debt(state, l, now)
    if not state then
      return now, 0, 0, l.count
    end
    local _, seen, whole, part, rate = read('<Bdddd', state)
    if now <= seen then
      return seen, whole, part, rate
    end
    local period = l.period
    local q, r = muldiv(now - seen, rate, period)
    whole, part = whole - q, part - r
    if part < 0 then
      whole, part = whole - 1, part + period
    end
    if whole < 0 then
      return now, 0, 0, rate
    end
    return now, whole, part, rate
  end

  local function repaid(whole, part, period, rate)
    local q, r = 0, whole * period
    if r > 8e15 then
      q, r = muldiv(whole, period, rate)
    end
    r = r + part + rate - 1
    return q + (r - r % rate) / rate
  end

  local function step(state, l, now, cost, mode, least, keepsRate)
    local count, period, capacity = l.count, l.period, l.capacity
    if count == 0 then
      return now, NEVER, capacity, 0, 0, nil, 0
    end
    local t, whole, part, rateBefore = debt(state, l, now)
    local begun = part > 0 and 1 or 0
    if whole + begun < least then
      return t, BEHIND, 0, 0, 0, nil, 0
    end
    local rate, rerated = count, nil
    if rateBefore ~= count and whole + part > 0 then
      if keepsRate then
        rate = rateBefore
      else
        rerated = encode(state, t, whole, part, rate, rateBefore)
      end
    end
    local fits = whole + begun + cost <= capacity
    local retry, refill, delay, written = 0, 0, 0, nil
    if fits and l.queue then
      delay = repaid(whole, part, period, rate)
    end
    if mode == FORCE or fits and mode == TAKE then
      whole, cost = whole + cost, 0
      if whole >= MAX_USED then
        whole, part, begun = MAX_USED, 0, 0
      end
      written = encode(state, t, whole, part, rate, rateBefore)
    end
    local remaining = capacity - whole - begun
    if remaining < 0 then
      refill = repaid(whole + 1 - capacity, part, period, rate)
    elseif remaining < capacity then
      refill = (part > 0 and part or period) + rate - 1
      refill = (refill - refill % rate) / rate
    end
    if cost > capacity then
      retry = NEVER
    elseif not fits then
      retry = repaid(whole + cost - capacity, part, period, rate)
    end
    return t, retry, remaining, refill, delay, written, t + repaid(whole, part, period, rate), rerated
  end

  local function amenders()
    local function refund(state, l, now, amount, at, remaining, refill)
      local t, whole, part, rate = debt(state, l, now)
      local period = l.period
      -- What is left now of the debt just after that decision.
      local stood, stoodPart = muldiv(math.abs(at + refill - t), rate, period)
      if at + refill < t then
        stood, stoodPart = -stood - 1, period - stoodPart
      end
      stood = stood + math.max(l.capacity - remaining - 1, 0)
      if stoodPart == period then
        stood, stoodPart = stood + 1, 0
      end
      if whole + part == 0 or stood < 0 or l.queue and (stood < whole or stood == whole and stoodPart < part) then
        return
      end
      if amount <= stood then
        stood, stoodPart = amount, 0
      end
      whole, part = whole - stood, part - stoodPart
      if part < 0 then
        whole, part = whole - 1, part + period
      end
      if whole < 0 then
        whole, part = 0, 0
      end
      return encode(state, t, whole, part, rate, rate), t + repaid(whole, part, period, rate)
    end

    local function report(state, l, now, cost, at)
      -- Later changes hide what the bucket held then. After this long, all of it is
      -- repaid; but a report that is merely on its way counts, however fast the bucket.
      if now - at < math.max(repaid(math.max(l.capacity, cost), 0, l.period, l.count), 1e6) then
        return select(6, step(state, l, at, cost, FORCE, 0, true))
      end
    end

    local function ranFaster(state, l, since)
      local format, _, _, _, rate = read('<Bdddd', state)
      local slowedSince = format == LONGER_FORMAT and read('<d', state, SLOWED_AT) > since
      return slowedSince or rate > l.count
    end

    return refund, report, ranFaster
  end

  return step, amenders, 33
end
