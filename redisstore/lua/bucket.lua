-- A bucket owes whole tokens and a part of one, in 1/period, and repays them at a rate. Its
-- state is: format, seen, whole, part, rate. A caller's step under another count keeps the
-- debt and changes the rate, whatever its verdict.
--
-- A bucket whose rate has been lowered has format 2, which adds the last time of that.
-- A node's figure from before then may have been repaid faster than the node can know.
kinds[BUCKET] = function(count, period, capacity, _, isQueue)
  local BUCKET_BYTES = 33

  -- encode returns the state that follows another.
  local function encode(state, now, whole, part, rate, rateBefore)
    if rate < rateBefore then
      return pack('<Bddddd', LONGER_FORMAT, now, whole, part, rate, now)
    end
    if state and byte(state) == LONGER_FORMAT then
      local slowedAt = read('<d', state, BUCKET_BYTES + 1)
      return pack('<Bddddd', LONGER_FORMAT, now, whole, part, rate, slowedAt)
    end
    return pack('<Bdddd', FORMAT, now, whole, part, rate)
  end

  -- debt returns the time to use, the whole and the part that are owed then, and the rate.
  local function debt(state, now)
    if not state then
      return now, 0, 0, count
    end
    local _, seen, whole, part, rate = read('<Bdddd', state)
    if now <= seen then
      return seen, whole, part, rate
    end
    local repaidWhole, repaidPart = muldiv(now - seen, rate, period)
    whole = whole - repaidWhole
    part = part - repaidPart
    if part < 0 then
      whole = whole - 1
      part = part + period
    end
    if whole < 0 then
      return now, 0, 0, rate
    end
    return now, whole, part, rate
  end

  -- timeToRepay is rounded up.
  local function timeToRepay(whole, part, rate)
    local time = 0
    local rest = whole * period
    if rest > 8e15 then
      time, rest = muldiv(whole, period, rate)
    end
    rest = rest + part + rate - 1
    return time + (rest - rest % rate) / rate
  end

  local function step(state, time, cost, mode, least, keepsRate)
    if count == 0 then
      return nil, 0, time, NEVER, capacity, 0, 0
    end
    local now, whole, part, rateBefore = debt(state, time)
    local used = whole
    if part > 0 then
      used = whole + 1
    end
    if used < least then
      return nil, 0, now, BEHIND, 0, 0, 0
    end

    local rate = count
    local changes = false
    if rateBefore ~= count and used > 0 then
      if keepsRate then
        rate = rateBefore
      else
        changes = true
      end
    end

    local fits = used + cost <= capacity
    local delay = 0
    if fits and isQueue then
      delay = timeToRepay(whole, part, rate)
    end
    if mode == FORCE or (mode == TAKE and fits) then
      changes = true
      whole = whole + cost
      used = used + cost
      cost = 0 -- What is left to wait for is the overdraft, if any.
      if whole >= MAX_USED then
        whole = MAX_USED
        part = 0
        used = MAX_USED
      end
    end

    local refill = 0
    if used > capacity then
      refill = timeToRepay(whole + 1 - capacity, part, rate)
    elseif used > 0 then
      local nextToken = period
      if part > 0 then
        nextToken = part
      end
      refill = nextToken + rate - 1
      refill = (refill - refill % rate) / rate
    end
    local retry = 0
    if cost > capacity then
      retry = NEVER
    elseif not fits then
      retry = timeToRepay(whole + cost - capacity, part, rate)
    end
    local changed
    if changes then
      changed = encode(state, now, whole, part, rate, rateBefore)
    end
    return changed, now + timeToRepay(whole, part, rate), now, retry, capacity - used, refill, delay
  end

  local function amenders()
    -- stillOwed is what is left now of the debt that the bucket had just after a decision.
    -- It is negative once that is repaid. The verdict tells that debt: one token returned
    -- at refillAt, and the others that were in use were still owed then.
    local function stillOwed(now, rate, refillAt, remaining)
      local whole, part = muldiv(math.abs(refillAt - now), rate, period)
      if refillAt < now then
        whole = -whole - 1
        part = period - part
      end
      whole = whole + math.max(capacity - remaining - 1, 0)
      if part == period then
        return whole + 1, 0
      end
      return whole, part
    end

    -- A refund gives back no more than is still owed from its decision. If that left a debt
    -- of 10 and 7 have been repaid since, a refund of 5 gives back 3.
    local function refund(state, amount, at, remaining, refill)
      local now, whole, part, rate = debt(state, clock)
      local backWhole, backPart = stillOwed(now, rate, at + refill, remaining)
      if whole + part == 0 or backWhole < 0 then
        return
      end
      -- A queue gives back only its tail, as later requests have been told their delays.
      local hasLaterDebt = backWhole < whole or (backWhole == whole and backPart < part)
      if isQueue and hasLaterDebt then
        return
      end
      if amount <= backWhole then
        backWhole = amount
        backPart = 0
      end
      whole = whole - backWhole
      part = part - backPart
      if part < 0 then
        whole = whole - 1
        part = part + period
      end
      if whole < 0 then
        whole = 0
        part = 0
      end
      return encode(state, now, whole, part, rate, rate), now + timeToRepay(whole, part, rate)
    end

    -- Later changes hide what the bucket held at the report's time, so the cost counts until
    -- even a full debt would be repaid. It counts for a second at least, so that a report
    -- which is merely on its way is not lost, however fast the bucket.
    local function report(state, cost, at)
      local countsFor = math.max(timeToRepay(math.max(capacity, cost), 0, count), 1e6)
      if clock - at < countsFor then
        return step(state, at, cost, FORCE, 0, true)
      end
    end

    local function ranFaster(state, since)
      local format, _, _, _, rate = read('<Bdddd', state)
      local slowedSince = format == LONGER_FORMAT and read('<d', state, BUCKET_BYTES + 1) > since
      return slowedSince or rate > count
    end

    return { refund = refund, report = report, ranFaster = ranFaster }
  end

  return { count = count, period = period, capacity = capacity, step = step, amenders = amenders, size = BUCKET_BYTES }
end
