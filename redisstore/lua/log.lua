-- A log is one string, read and written in ranges:
--
--   entries [0, head)    expired
--   entries [head, n)    expiry and running total, modulo WRAP
--   gap entries          unused, because a string cannot be cut short in place
--   trailer              all that most decisions need, the newest entry included
--
-- Its state is an array, changed in place. The trailer is its first nine, and the format.
local SEEN, FIRST, LAST, USED, BASE, KEPT, HEAD, N, GAP = 1, 2, 3, 4, 5, 6, 7, 8, 9
local KEY, FRESH, CHANGED, BLOCK, FROM = 10, 11, 12, 13, 14
kinds[4] = function()
  local TRAILER, TRAILER_BYTES = '<ddddddIIIB', 61
  local WRAP, BLOCK_ENTRIES = 2 ^ 48, 16

  local attempt = redis.pcall

  -- load returns nothing for a value that is not a log.
  local function load(key)
    local trailer = attempt('GETRANGE', key, '-61', '-1')
    local fresh, seen, first, last, used, base, kept, head, n, gap, format = trailer == '', 0, 0, 0, 0, 0, 0, 0, 0, 0, nil
    if #trailer == TRAILER_BYTES then
      seen, first, last, used, base, kept, head, n, gap, format = read(TRAILER, trailer)
    end
    if fresh or format == FORMAT then
      return { seen, first, last, used, base, kept, head, n, gap, key, fresh, false, false, 0 }
    end
  end

  local function range(s, from, to)
    return from < to and call('GETRANGE', s[KEY], digits(from * 16), digits(to * 16 - 1)) or ''
  end

  -- save writes the trailer and, if given, the last entries before the gap.
  local function save(s, l, entries)
    local ttl
    if s[LAST] > s[KEPT] or s[FRESH] then
      s[KEPT], ttl = lifetime(l, s[LAST])
    end
    local text = pack(TRAILER, s[SEEN], s[FIRST], s[LAST], s[USED], s[BASE], s[KEPT], s[HEAD], s[N], s[GAP], FORMAT)
    if s[FRESH] then
      call('PSETEX', s[KEY], ttl, entries and entries .. text or text)
    else
      local at = s[N] + s[GAP]
      if entries then
        at, text = s[N] - #entries / 16, s[GAP] > 0 and entries .. string.rep('\0', s[GAP] * 16) .. text or entries .. text
      end
      call('SETRANGE', s[KEY], digits(at * 16), text)
      if ttl then
        call('PEXPIRE', s[KEY], ttl)
      end
    end
    s[FRESH], s[CHANGED], s[BLOCK] = false, false, false
  end

  -- entry returns an entry's expiry, and the cost of the entries through it.
  local function entry(s, i)
    if i >= s[N] then
      return s[LAST], s[USED]
    end
    if not s[BLOCK] or i < s[FROM] or i >= s[FROM] + #s[BLOCK] / 16 then
      s[FROM], s[BLOCK] = i, range(s, i, math.min(i + BLOCK_ENTRIES, s[N]))
    end
    local expiry, total = read('<dd', s[BLOCK], (i - s[FROM]) * 16 + 1)
    return expiry, (total - s[BASE]) % WRAP
  end

  -- search finds the first entry that expires after a time and brings the cost to
  -- an amount, or else the newest. It gallops, as the answer is mostly near the head.
  local function search(s, after, amount)
    local low, high, stride = s[HEAD], s[N], 0
    while low < high do
      local i = math.min(low + stride, math.floor((low + high) / 2))
      local expiry, sum = entry(s, i)
      if expiry > after and sum >= amount then
        high = i
      else
        low, stride = i + 1, i == s[HEAD] and 0 or stride * 2 + 1
      end
    end
    return low
  end

  local function clear(s)
    s[FIRST], s[LAST], s[USED], s[BASE], s[HEAD], s[N], s[GAP], s[FRESH], s[BLOCK] = 0, 0, 0, 0, 0, 0, 0, true, false
  end

  local function expire(s, now)
    if now >= s[LAST] then
      return clear(s)
    end
    local head = search(s, now, 0)
    local _, expired = entry(s, head - 1)
    s[FIRST] = entry(s, head)
    s[HEAD], s[USED], s[BASE] = head, s[USED] - expired, (s[BASE] + expired) % WRAP
  end

  local function freed(s, amount)
    return amount == 1 and s[FIRST] or entry(s, search(s, 0, amount))
  end

  local function expiryOf(l, t)
    return t + (-t) % l.grain + l.period
  end

  local function record(s, l, now, at, cost)
    local expiry, older = expiryOf(l, at), s[USED]
    s[SEEN], s[USED], s[CHANGED] = now, older + cost < MAX_USED and older + cost or MAX_USED, true
    if older == 0 then
      s[FIRST], s[LAST] = expiry, expiry
    elseif at + l.period > s[LAST] and s[USED] > older then
      local entries, live = pack('<dd', s[LAST], (s[BASE] + older) % WRAP), s[N] - s[HEAD]
      if live >= l.count then -- an overdraft: the oldest entry waits for the next one's expiry
        s[HEAD], live = s[HEAD] + 1, live - 1
        s[FIRST] = entry(s, s[HEAD])
      end
      if s[HEAD] + s[GAP] > 8 + live / 2 then
        entries, s[HEAD], s[N], s[GAP], s[FRESH] = range(s, s[HEAD], s[N]) .. entries, 0, live, 0, true
      end
      s[LAST], s[N], s[GAP] = expiry, s[N] + 1, s[GAP] > 0 and s[GAP] - 1 or 0
      save(s, l, entries)
    end
  end

  local function step(s, l, now, cost, mode)
    local capacity, retry, refill, written = l.capacity, 0, 0, nil
    if now < s[SEEN] then
      now = s[SEEN]
    end
    if now >= s[FIRST] and s[USED] > 0 then
      expire(s, now)
    end
    if mode == FORCE or mode == TAKE and s[USED] + cost <= capacity then
      record(s, l, now, now, cost)
      cost, written = 0, s
    end
    local used = s[USED]
    if used > 0 and capacity > 0 then
      refill = (used <= capacity and s[FIRST] or freed(s, used + 1 - capacity)) - now
    end
    if cost > capacity then
      retry = NEVER
    elseif used + cost > capacity then
      retry = freed(s, used + cost - capacity) - now
    end
    return now, retry, used < capacity and capacity - used or 0, refill, 0, written, s[LAST]
  end

  local function amenders()
    local function refund(s, l, now, amount, at)
      now = step(s, l, now, 0, PEEK)
      local expiry = math.min(expiryOf(l, at), s[LAST])
      if expiry <= now then
        return
      end
      local i, before = search(s, expiry - 1, 0), 0
      if i > s[HEAD] then
        before = select(2, entry(s, i - 1))
      end
      local cost = select(2, entry(s, i)) - before
      local taken, entries = math.min(amount, cost), nil
      s[SEEN], s[USED] = now, s[USED] - taken
      if s[USED] == 0 then
        clear(s)
      elseif i < s[N] then
        local tail, rewritten = range(s, taken == cost and i + 1 or i, s[N]), {}
        for position = 1, #tail, 16 do
          local ends, total = read('<dd', tail, position)
          rewritten[#rewritten + 1] = pack('<dd', ends, (total - taken) % WRAP)
        end
        entries = table.concat(rewritten)
      elseif taken == cost then
        s[LAST] = entry(s, i - 1)
      end
      if taken == cost and s[USED] > 0 then
        if i == s[HEAD] then
          s[FIRST] = entry(s, i + 1)
        end
        s[N], s[GAP] = s[N] - 1, s[GAP] + 1
      end
      save(s, l, entries)
    end

    local function report(s, l, now, cost, at)
      now = step(s, l, now, 0, PEEK)
      if expiryOf(l, at) > now then
        record(s, l, now, at, cost)
        return s, s[LAST]
      end
    end

    return refund, report
  end

  return step, amenders, nil, load, save
end
