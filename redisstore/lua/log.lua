-- A log holds the expiry and the cost of each entry. It serves the sliding log, and with a
-- coarser grain the sliding window. This file decides; log_storage.lua has the layout.
--
-- Unlike the other kinds, a log is changed in place, and a step may write to Redis at once.
kinds[LOG] = function(count, period, capacity, grain)
  --include log_tree
  --include log_storage

  -- expire drops the entries that have expired. The oldest one must have.
  local function expire(log, now)
    if now >= log[NEWEST_EXPIRY] then
      return clear(log)
    end
    local head = search(log, log[HEAD], now, 0)
    local _, expired = entry(log, head - 1)
    if log[TREE] then
      head = search(log, head, now, expired + 1) -- This skips any that refunds have emptied.
    end
    log[OLDEST_EXPIRY] = entry(log, head, true)
    log[HEAD] = head
    log[USED] = log[USED] - expired
    log[BASE] = (log[BASE] + expired) % WRAP
  end

  -- freedAt is the time by which an amount will have expired.
  local function freedAt(log, amount)
    if amount == 1 then
      return log[OLDEST_EXPIRY]
    end
    local expiry = entry(log, search(log, log[HEAD], 0, amount), true)
    return expiry
  end

  -- expiryOf is when cost that is spent at a time expires, rounded up to the grain.
  local function expiryOf(time)
    return time + (-time) % grain + period
  end

  -- record adds cost that was spent at a time. It joins the newest entry, unless it must
  -- count for longer than that.
  local function record(log, now, at, cost)
    local usedBefore = log[USED]
    local used = usedBefore + cost
    if used > MAX_USED then
      used = MAX_USED
    end
    log[SEEN] = now
    log[USED] = used
    log[UNSAVED] = true
    if usedBefore == 0 then
      log[NEWEST_EXPIRY] = expiryOf(at)
      log[OLDEST_EXPIRY] = log[NEWEST_EXPIRY]
    elseif at + period > log[NEWEST_EXPIRY] and used > usedBefore then
      append(log, usedBefore, expiryOf(at))
    end
  end

  local function step(log, now, cost, mode, least)
    if now < log[SEEN] then
      now = log[SEEN]
    end
    if now >= log[OLDEST_EXPIRY] and log[USED] > 0 then
      expire(log, now)
    end
    if log[USED] < least then
      return nil, 0, now, BEHIND, 0, 0, 0
    end
    if least < 0 then
      local knownExpiry = -least
      if knownExpiry < log[OLDEST_EXPIRY] or knownExpiry > log[NEWEST_EXPIRY] then
        return nil, 0, now, BEHIND, 0, 0, 0
      end
    end

    local changed
    if mode == FORCE or (mode == TAKE and log[USED] + cost <= capacity) then
      record(log, now, now, cost)
      cost = 0 -- What is left to wait for is the overdraft, if any.
      changed = log
    end

    local used = log[USED]
    local refill = 0
    if used > 0 and capacity > 0 then
      if used <= capacity then
        refill = log[OLDEST_EXPIRY] - now
      else
        refill = freedAt(log, used + 1 - capacity) - now
      end
    end
    local retry = 0
    if cost > capacity then
      retry = NEVER
    elseif used + cost > capacity then
      retry = freedAt(log, used + cost - capacity) - now
    end
    return changed, log[NEWEST_EXPIRY], now, retry, capacity - used, refill, log[OLDEST_EXPIRY]
  end

  local function amenders()
    -- advance drops what has expired, and returns the time to use.
    local function advance(log)
      local _, _, now = step(log, clock, 0, PEEK, 0)
      return now
    end

    --include log_refund

    local function report(log, cost, at)
      local now = advance(log)
      if expiryOf(at) > now then
        record(log, now, at, cost)
        return log, log[NEWEST_EXPIRY]
      end
    end

    return { refund = refund, report = report }
  end

  return { count = count, period = period, capacity = capacity, step = step, amenders = amenders, load = load, save = save }
end
