-- The state of a sliding counter is: format, seen, previous, current. The current window is
-- the one that holds the time seen.
--
-- What is in use is current, plus previous times the part of the current window that is
-- left, rounded up. With 40 in the previous minute and 5 in this one, 35 are in use after 15 s.
kinds[COUNTER] = function(count, period, capacity)
  local COUNTER_BYTES = 25

  -- windows returns the time to use, the end of its window, and the two costs as of then.
  local function windows(state, now)
    if not state then
      return now, now - now % period + period, 0, 0
    end
    local _, seen, previous, current = read('<Bddd', state)
    if now < seen then
      now = seen
    end
    local start = now - now % period
    if seen >= start then
      return now, start + period, previous, current
    end
    if seen >= start - period then
      return now, start + period, current, 0
    end
    return now, start + period, 0, 0
  end

  -- wait is how long it takes until a cost fits, given the time left in the current window.
  local function wait(left, previous, current, cost)
    local room = capacity - current - cost
    if room >= 0 then
      return left - muldiv(room, period, previous)
    end
    -- The cost must wait for the next window, in which current is the previous cost.
    return left + period - muldiv(capacity - cost, period, current)
  end

  local function step(state, time, cost, mode, least)
    local now, ending, previous, current = windows(state, time)
    local carried, part = muldiv(previous, ending - now, period)
    if part > 0 then
      carried = carried + 1
    end
    if carried + current < least then
      return nil, 0, now, BEHIND, 0, 0, 0
    end

    local changed
    if mode == FORCE or (mode == TAKE and carried + current + cost <= capacity) then
      current = current + cost
      if current > MAX_USED then
        current = MAX_USED
      end
      cost = 0 -- What is left to wait for is the overdraft, if any.
      changed = pack('<Bddd', FORMAT, now, previous, current)
    end

    local remaining = capacity - carried - current
    local refill = 0
    if remaining < capacity and capacity > 0 then
      local nextCost = 1
      if remaining > 0 then
        nextCost = remaining + 1
      end
      refill = wait(ending - now, previous, current, nextCost)
    end
    local retry = 0
    if cost > capacity then
      retry = NEVER
    elseif cost > remaining then
      retry = wait(ending - now, previous, current, cost)
    end
    return changed, ending + period, now, retry, remaining, refill, current
  end

  local function amenders()
    local function report(state, cost, at)
      local now, ending, previous, current = windows(state, clock)
      if at < ending - 2 * period then
        return
      end
      if at >= ending - period then
        current = math.min(math.max(current + cost, 0), MAX_USED)
      else
        previous = math.min(math.max(previous + cost, 0), MAX_USED)
      end
      return pack('<Bddd', FORMAT, now, previous, current), ending + period
    end

    local function refund(state, amount, at)
      return report(state, -amount, at)
    end

    return { refund = refund, report = report }
  end

  return { count = count, period = period, capacity = capacity, step = step, amenders = amenders, size = COUNTER_BYTES }
end
