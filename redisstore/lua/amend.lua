-- An amendment is an entry that is no step: a refund, reset, report, restore or ensure.
-- Package fleet says what each must do.
--
-- A figure is what a node last saw in use, at its time asOf. Of that, least surely counts
-- now and most may. A state with less has lost usage, unless cost was given back since.
-- To tell which, a state has a history under a key of its own, from its first refund,
-- reset or loss until no node can remember a time before those:
--
--   format
--   RESET_AT                        the last reset; no figure from before it counts
--   REFUNDED                        the sum of all refunds
--   FIRST_REFUND, REFUNDED_OLDER    the time of the first, and the sum of those whose cost is older
--   OLDEST_COST                     when the oldest cost was spent that has been refunded
--   LAST_REFUND, LAST_AMOUNT        the time and amount of the last one
--   EARLIER_REFUND                  the time of the one before
--   LOST_AT                         when the last loss was noticed
--   GREATEST, GREATEST_AS_OF        of the figures from before that loss
--   NEWEST, NEWEST_AS_OF
--   KEPT_UNTIL                      until when the key is kept
--
-- After a loss, the state holds the greatest figure, and what has been spent since.
--
-- amender returns a function for each of those operations.
-- Like a kind, it is built only by a script that needs it.
local function amender()
  local HISTORY, HISTORY_BYTES = '<Bdddddddddddddd', 113
  local kindsAmenders = {}

  -- A history is an array of those, and then its place in KEYS.
  local VERSION, RESET_AT, REFUNDED, FIRST_REFUND, REFUNDED_OLDER, OLDEST_COST = 1, 2, 3, 4, 5, 6
  local LAST_REFUND, LAST_AMOUNT, EARLIER_REFUND, LOST_AT = 7, 8, 9, 10
  local GREATEST, GREATEST_AS_OF, NEWEST, NEWEST_AS_OF, KEPT_UNTIL, SLOT = 11, 12, 13, 14, 15, 16

  local function loadHistory(slot)
    local text = stored[slot]
    if not text or #text ~= HISTORY_BYTES or byte(text) ~= FORMAT then
      text = string.rep('\0', HISTORY_BYTES)
    end
    local h = { read(HISTORY, text) }
    h[SLOT] = slot
    return h
  end

  local function saveHistory(h, l, expiry)
    local ttl
    if expiry > h[KEPT_UNTIL] or h[VERSION] == 0 then
      h[KEPT_UNTIL], ttl = lifetime(l, expiry)
    end
    h[VERSION] = FORMAT
    local text = pack(HISTORY, unpack(h, 1, KEPT_UNTIL))
    if ttl then
      call('PSETEX', KEYS[h[SLOT]], ttl, text)
    else
      call('SETRANGE', KEYS[h[SLOT]], '0', text)
    end
    stored[h[SLOT]] = text
  end

  -- givenBack is the most that can have been refunded since a time, of cost from before it.
  local function givenBack(h, asOf)
    if h[LAST_REFUND] < asOf or h[OLDEST_COST] > asOf then
      return 0
    elseif h[FIRST_REFUND] > asOf then
      return h[REFUNDED_OLDER]
    end
    return h[EARLIER_REFUND] < asOf and h[LAST_AMOUNT] or h[REFUNDED]
  end

  -- A target is the state of an entry, with what it has in use now.
  local function target(e)
    local l = limits[entries[e + 2]]
    local own, state = kindsAmenders[l] or { l.amenders() }, step(e)
    kindsAmenders[l] = own
    local _, remaining, oldest, expiry = nil, l.capacity, 0, 0
    if state ~= nil then
      _, _, remaining, _, oldest, _, expiry = l.step(state, l, clock, 0, PEEK, 0, true)
    end
    return {
      k = entries[e + 1], l = l, state = state, used = l.capacity - remaining, oldest = oldest, expiry = expiry,
      refund = own[1], report = own[2], ranFaster = own[3],
    }
  end

  local function keep(t, written, expiry)
    if written then
      t.state, states[t.k], owners[t.k], expiries[t.k] = written, written, t.l, expiry
    end
  end

  -- raise adds cost to a state. In a log, it expires at a time.
  local function raise(t, cost, expiry)
    if t.l.size then
      keep(t, select(6, t.l.step(t.state, t.l, clock, cost, FORCE, 0, true)))
    else
      keep(t, t.report(t.state, t.l, clock, cost, math.min(expiry - t.l.period, clock)))
    end
  end

  -- outran reports a bucket that has had a higher rate since a figure's time. The figure
  -- cannot have allowed for that.
  local function outran(t, figure)
    return t.ranFaster and t.state and t.ranFaster(t.state, t.l, figure.asOf)
  end

  -- memory is Params.Memory.
  local function memory(l)
    return l.period * math.max(2, l.capacity / math.max(l.count, 1))
  end

  local function refund(t, h, amount, at, remaining, refill, spentAt)
    if t.used <= 0 then
      return
    end
    keep(t, t.refund(t.state, t.l, clock, amount, at, remaining, refill))
    if h[FIRST_REFUND] == 0 then
      h[FIRST_REFUND], h[OLDEST_COST] = clock, spentAt
    end
    h[OLDEST_COST] = math.min(h[OLDEST_COST], spentAt)
    if spentAt <= h[FIRST_REFUND] then
      h[REFUNDED_OLDER] = math.min(h[REFUNDED_OLDER] + amount, 2 * MAX_USED)
    end
    h[EARLIER_REFUND], h[LAST_REFUND], h[LAST_AMOUNT] = h[LAST_REFUND], math.max(h[LAST_REFUND], clock), amount
    h[REFUNDED] = math.min(h[REFUNDED] + amount, 2 * MAX_USED)
    saveHistory(h, t.l, t.expiry)
  end

  local function reset(t, h)
    call('DEL', KEYS[t.k])
    states[t.k], owners[t.k] = nil, nil
    if t.l.size then
      stored[t.k] = false
    end
    h[RESET_AT], h[LOST_AT] = math.max(h[RESET_AT], clock), 0
    saveHistory(h, t.l, math.max(t.expiry, clock + memory(t.l)))
  end

  -- repeatReset puts back a reset that Redis has lost. If the state holds usage from
  -- before that, it is reset again, to the newest figure if that is from after.
  local function repeatReset(e, h, resetAt)
    local t = target(e)
    local changedAt = t.l.size and t.state and read('<d', t.state, 2) or t.state and t.state[SEEN]
    local raisedFromBefore = h[LOST_AT] > 0 and h[GREATEST_AS_OF] <= resetAt
    if t.used <= 0 or changedAt >= resetAt and not raisedFromBefore then
      h[RESET_AT] = resetAt
      return saveHistory(h, t.l, clock + memory(t.l))
    end
    local usedSince = raisedFromBefore and h[NEWEST_AS_OF] > resetAt and h[NEWEST] or 0
    reset(t, h) -- as of now, since nodes have been told the usage that it drops
    if usedSince > 0 then
      raise(target(e), usedSince, t.expiry)
    end
  end

  -- shortfall is what a state lacks of a figure, going by the state alone.
  local function shortfall(t, h, figure)
    if outran(t, figure) then
      return 0
    end
    local refunded = givenBack(h, figure.asOf)
    -- A node cannot tell how much of a log has expired, but its newest entry must be there.
    local lacksNewest = not t.l.size and (t.expiry < figure.expiry or t.oldest > figure.expiry)
    if lacksNewest and refunded == 0 or t.used < figure.least - refunded then
      return figure.most - refunded - t.used
    end
    return 0
  end

  -- restore reports whether Redis has lost usage since the figure's time.
  local function restore(t, h, figure)
    local missing = shortfall(t, h, figure)
    if figure.asOf < h[LOST_AT] then -- what has been spent since that loss must not hide a greater figure
      missing = math.max(missing, figure.most - h[GREATEST])
    elseif missing > 0 then
      h[LOST_AT], h[GREATEST], h[NEWEST_AS_OF] = clock, 0, 0
    else
      return false
    end
    if missing > 0 then
      raise(t, missing, figure.expiry)
    end
    if figure.most > h[GREATEST] then
      h[GREATEST], h[GREATEST_AS_OF] = figure.most, figure.asOf
    end
    if figure.asOf > h[NEWEST_AS_OF] then
      h[NEWEST], h[NEWEST_AS_OF] = figure.most, figure.asOf
    end
    saveHistory(h, t.l, figure.expiry)
    return true
  end

  local function ensure(t, h, figure)
    local missing = figure.least - givenBack(h, figure.asOf) - t.used
    if missing <= 0 or outran(t, figure) then
      return
    end
    raise(t, missing, figure.expiry)
    if figure.asOf < h[LOST_AT] then -- another node's figure may hold this cost too
      h[GREATEST] = h[GREATEST] + missing
      saveHistory(h, t.l, figure.expiry)
    end
  end

  -- Each operation takes the entry, the history's place in KEYS, and four numbers. It
  -- returns true if Redis has lost something.
  local operations = {}

  operations[REPORT] = function(e, _, at)
    local t, cost = target(e), entries[e + 3]
    if cost > 0 and t.l.count > 0 then
      keep(t, t.report(t.state, t.l, clock, cost, math.min(at, t.l.ends and at or clock)))
    end
  end

  -- For a log, remaining is 1 if the cost may have come in a report.
  operations[REFUND] = function(e, slot, at, remaining, refill, spentAt)
    refund(target(e), loadHistory(slot), entries[e + 3], at, remaining, refill, spentAt)
  end

  operations[RESET] = function(e, slot)
    reset(target(e), loadHistory(slot))
  end

  operations[RESTORE] = function(e, slot, asOf, expiry, resetAt)
    local h, figure = loadHistory(slot), { most = entries[e + 3], least = entries[e + 4], asOf = asOf, expiry = expiry }
    local lostReset = resetAt > h[RESET_AT]
    local counts = figure.least > 0 and (asOf > h[RESET_AT] or lostReset)
    if lostReset then
      repeatReset(e, h, resetAt)
    end
    return counts and restore(target(e), h, figure) or lostReset
  end

  operations[ENSURE] = function(e, slot, asOf, expiry)
    local h = loadHistory(slot)
    if asOf > h[RESET_AT] then
      ensure(target(e), h, { least = entries[e + 4], asOf = asOf, expiry = expiry })
    end
  end

  return operations
end
