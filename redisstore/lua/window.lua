-- The state of a fixed window is: format, seen, end, used.
--
-- Lua knows no zones. A calendar limit comes with the ends of the windows around the
-- caller's time, and its amendments have the end of their window in place of the time "at".
kinds[WINDOW] = function(count, period, capacity, _, _, ends)
  local WINDOW_BYTES = 25

  -- endOf returns nothing for a time outside the calendar windows that the node sent.
  local function endOf(time)
    if not ends then
      return time - time % period + period
    end
    for i = 2, #ends do
      if ends[i - 1] <= time and time < ends[i] then
        return ends[i]
      end
    end
  end

  local function step(state, now, cost, mode, least)
    local _
    local seen = 0
    local ending = 0
    local used = 0
    if state then
      _, seen, ending, used = read('<Bddd', state)
    end
    if now < seen then
      now = seen
    elseif now >= ending then
      used = 0
      ending = endOf(now)
      if not ending then
        return nil, 0, now, SKEWED, 0, 0, 0
      end
    end
    if used < least then
      return nil, 0, now, BEHIND, 0, 0, 0
    end

    local changed
    if mode == FORCE or (mode == TAKE and used + cost <= capacity) then
      used = used + cost
      if used > MAX_USED then
        used = MAX_USED
      end
      cost = 0 -- What is left to wait for is the overdraft, if any.
      changed = pack('<Bddd', FORMAT, now, ending, used)
    end

    local retry = 0
    if cost > capacity then
      retry = NEVER
    elseif used + cost > capacity then
      retry = ending - now
    end
    return changed, ending, now, retry, capacity - used, ending - now, 0
  end

  local function amenders()
    local function endOfAmended(at)
      if ends then
        return at
      end
      return endOf(at)
    end

    local function refund(state, amount, at)
      local _, seen, ending, used = read('<Bddd', state)
      if ending == endOfAmended(at) then
        return pack('<Bddd', FORMAT, seen, ending, math.max(used - amount, 0)), ending
      end
    end

    local function report(state, cost, at)
      local changed, ending = step(state, clock, cost, FORCE, 0)
      if ending == endOfAmended(at) then
        return changed, ending
      end
    end

    return { refund = refund, report = report }
  end

  return { count = count, period = period, capacity = capacity, step = step, amenders = amenders, size = WINDOW_BYTES, ends = ends }
end
