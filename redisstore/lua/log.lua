-- A log is one string, read and written in ranges:
--
--   entries [0, head)    expired
--   entries [head, n)    expiry and running total, modulo WRAP
--   gap entries          unused, because a string cannot be cut short in place
--   trailer              all that most decisions need, the newest entry included
--
-- Its state is a table, changed in place.
kinds[4] = function()
  local TRAILER, TRAILER_BYTES = '<ddddddI4I4I4B', 61 -- seen, first, last, used, base, kept, head, n, gap, format
  local WRAP, BLOCK = 2 ^ 48, 16

  -- load returns nothing for a value that is not a log.
  local function load(key)
    local trailer = redis.pcall('GETRANGE', key, '-61', '-1')
    local fresh, seen, first, last, used, base, kept, head, n, gap, format = trailer == '', 0, 0, 0, 0, 0, 0, 0, 0, 0, nil
    if #trailer == TRAILER_BYTES then
      seen, first, last, used, base, kept, head, n, gap, format = read(TRAILER, trailer)
    end
    if fresh or format == FORMAT then
      return { key = key, seen = seen, first = first, last = last, used = used, base = base, kept = kept,
        head = head, n = n, gap = gap, fresh = fresh }
    end
  end

  local function range(s, from, to)
    return from < to and call('GETRANGE', s.key, digits(from * 16), digits(to * 16 - 1)) or ''
  end

  -- save writes the trailer and, if given, the last entries before the gap.
  local function save(s, l, entries)
    local ttl
    if s.last > s.kept or s.fresh then
      s.kept, ttl = lifetime(l, s.last)
    end
    local text = pack(TRAILER, s.seen, s.first, s.last, s.used, s.base, s.kept, s.head, s.n, s.gap, FORMAT)
    if s.fresh then
      call('PSETEX', s.key, ttl, entries and entries .. text or text)
    else
      local at = s.n + s.gap
      if entries then
        at, text = s.n - #entries / 16, s.gap > 0 and entries .. string.rep('\0', s.gap * 16) .. text or entries .. text
      end
      call('SETRANGE', s.key, digits(at * 16), text)
      if ttl then
        call('PEXPIRE', s.key, ttl)
      end
    end
    s.fresh, s.changed, s.block = false, false, false
  end

  -- entry returns an entry's expiry, and the cost of the entries through it.
  local function entry(s, i)
    if i >= s.n then
      return s.last, s.used
    end
    if not s.block or i < s.from or i >= s.from + #s.block / 16 then
      s.from, s.block = i, range(s, i, math.min(i + BLOCK, s.n))
    end
    local expiry, total = read('<dd', s.block, (i - s.from) * 16 + 1)
    return expiry, (total - s.base) % WRAP
  end

  -- search finds the first entry that expires after a time and brings the cost to
  -- an amount, or else the newest. It gallops, as the answer is mostly near the head.
  local function search(s, after, amount)
    local low, high, stride = s.head, s.n, 0
    while low < high do
      local i = math.min(low + stride, math.floor((low + high) / 2))
      local expiry, sum = entry(s, i)
      if expiry > after and sum >= amount then
        high = i
      else
        low, stride = i + 1, i == s.head and 0 or stride * 2 + 1
      end
    end
    return low
  end

  local function clear(s)
    s.first, s.last, s.used, s.base, s.head, s.n, s.gap, s.fresh, s.block = 0, 0, 0, 0, 0, 0, 0, true, false
  end

  local function expire(s, now)
    if now >= s.last then
      return clear(s)
    end
    local head = search(s, now, 0)
    local _, expired = entry(s, head - 1)
    s.first = entry(s, head)
    s.head, s.used, s.base = head, s.used - expired, (s.base + expired) % WRAP
  end

  local function freed(s, amount)
    return amount == 1 and s.first or entry(s, search(s, 0, amount))
  end

  local function expiryOf(l, t)
    return t + (-t) % l.grain + l.period
  end

  local function record(s, l, now, at, cost)
    local expiry, older = expiryOf(l, at), s.used
    s.seen, s.used, s.changed = now, older + cost < MAX_USED and older + cost or MAX_USED, true
    if older == 0 then
      s.first, s.last = expiry, expiry
    elseif at + l.period > s.last and s.used > older then
      local entries, live = pack('<dd', s.last, (s.base + older) % WRAP), s.n - s.head
      if live >= l.count then -- an overdraft: the oldest entry waits for the next one's expiry
        s.head, live = s.head + 1, live - 1
        s.first = entry(s, s.head)
      end
      if s.head + s.gap > 8 + live / 2 then
        entries, s.head, s.n, s.gap, s.fresh = range(s, s.head, s.n) .. entries, 0, live, 0, true
      end
      s.last, s.n, s.gap = expiry, s.n + 1, s.gap > 0 and s.gap - 1 or 0
      save(s, l, entries)
    end
  end

  local function step(s, l, now, cost, mode)
    local capacity, retry, refill, written = l.capacity, 0, 0, nil
    if now < s.seen then
      now = s.seen
    end
    if now >= s.first and s.used > 0 then
      expire(s, now)
    end
    if mode == FORCE or mode == TAKE and s.used + cost <= capacity then
      record(s, l, now, now, cost)
      cost, written = 0, s
    end
    local used = s.used
    if used > 0 and capacity > 0 then
      refill = (used <= capacity and s.first or freed(s, used + 1 - capacity)) - now
    end
    if cost > capacity then
      retry = NEVER
    elseif used + cost > capacity then
      retry = freed(s, used + cost - capacity) - now
    end
    return now, retry, used < capacity and capacity - used or 0, refill, 0, written, s.last
  end

  local function amenders()
    local function refund(s, l, now, amount, at)
      now = step(s, l, now, 0, PEEK)
      local expiry = math.min(expiryOf(l, at), s.last)
      if expiry <= now then
        return
      end
      local i, before = search(s, expiry - 1, 0), 0
      if i > s.head then
        before = select(2, entry(s, i - 1))
      end
      local cost = select(2, entry(s, i)) - before
      local taken, entries = math.min(amount, cost), nil
      s.seen, s.used = now, s.used - taken
      if s.used == 0 then
        clear(s)
      elseif i < s.n then
        local tail, rewritten = range(s, taken == cost and i + 1 or i, s.n), {}
        for position = 1, #tail, 16 do
          local ends, total = read('<dd', tail, position)
          rewritten[#rewritten + 1] = pack('<dd', ends, (total - taken) % WRAP)
        end
        entries = table.concat(rewritten)
      elseif taken == cost then
        s.last = entry(s, i - 1)
      end
      if taken == cost and s.used > 0 then
        if i == s.head then
          s.first = entry(s, i + 1)
        end
        s.n, s.gap = s.n - 1, s.gap + 1
      end
      save(s, l, entries)
    end

    local function report(s, l, now, cost, at)
      now = step(s, l, now, 0, PEEK)
      if expiryOf(l, at) > now then
        record(s, l, now, at, cost)
        return s, s.last
      end
    end

    return refund, report
  end

  return step, amenders, nil, load, save
end
