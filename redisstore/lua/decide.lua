-- KEYS     the states: first those read whole, then the logs
-- ARGV[1]  the number of keys read whole, then the limits
-- ARGV[2]  a spare byte, then the entries of all calls, in order
-- ARGV[3]  at, remaining and refill for each refund or report, in order
-- ARGV[4]  the time, in tests
--
-- An entry is four numbers: its head, key, limit and cost. The head is op + OPS *
-- (the entries that follow in its call) + GROUPS * group, plus MIXED unless the call
-- is one step, or takes in group 0 from distinct keys.
--
-- The reply overwrites these: the time, then retry, remaining, refill and delay for
-- each entry. request.go and script.go have the other side of the layouts.
local OPS, GROUPS, MIXED = 8, 2 ^ 16, 2 ^ 31

local header = ARGV[1]
local plain, position = read('<H', header)
local limits, n = { false }, 0
while position <= #header do
  local kind, queue, count, period, capacity, grain, ends
  kind, queue, count, period, capacity, grain, ends, position = read('<BBddddB', header, position)
  local step, amenders, size, load, save = kinds[kind + 1]()
  local l = size and { count = count, period = period, capacity = capacity, step = step, amenders = amenders, size = size, queue = queue == 1, ends = false }
    or { count = count, period = period, capacity = capacity, step = step, amenders = amenders, grain = grain, load = load, save = save }
  if ends > 0 then
    l.ends = { read('<' .. string.rep('d', ends), header, position) }
    position = table.remove(l.ends)
  end
  n = n + 1
  limits[n] = l
end

local count = (#ARGV[2] - 1) / 16
local entries = { read(count == 1 and '<BIHHd' or '<B' .. string.rep('IHHd', count), ARGV[2]) }

-- stored has what Redis holds of the keys read whole. states has the states that have
-- been loaded or changed, and owners the limit of each one that has changed.
local stored = plain > 0 and call('MGET', unpack(KEYS, 1, plain))
local none = {} -- to size tables with
local states, owners, expiries = { unpack(none, 1, #KEYS) }, { unpack(none, 1, #KEYS) }, { unpack(none, 1, plain) }

-- step answers the entries from e through last, and says whether they were recorded.
-- Several must be takes, which are recorded all or none: each is tried on the way in,
-- and is stepped again on the way out only if it has guessed the outcome wrongly.
-- Without a mode it only returns the state, which is nil if Weir did not write it.
local function step(e, last, mode)
  local k, l, cost = entries[e + 1], limits[entries[e + 2]], entries[e + 3]
  local state, size = states[k], l.size
  if not state and size then
    state = stored[k]
    if state and (#state ~= size + 8 or byte(state) ~= FORMAT) then
      state = nil
    end
  elseif not state then
    state = l.load(KEYS[k])
    states[k] = state
  end
  if not mode then
    return state
  end

  local t, retry, remaining, refill, delay, written, expiry = clock, FOREIGN, 0, 0, 0, nil, nil
  if state ~= nil then -- a log changes in place, so it cannot be tried
    local peek = cost == 0 or l.count == 0 or e < last and not size
    t, retry, remaining, refill, delay, written, expiry = l.step(state, l, clock, cost, peek and PEEK or mode)
  end
  local passes = retry == 0 and mode ~= PEEK
  if e < last then
    passes = step(e + 4, last, passes and TAKE or PEEK)
    if passes ~= (written ~= nil) then
      step(e, e, passes and TAKE or PEEK)
      return passes
    end
  end
  if written then
    owners[k] = l
    if size then
      states[k], expiries[k] = written, expiry
    end
  end
  if retry > 0 then
    retry = retry + t - clock -- after Redis's clock has stepped back, it must catch up first
  end
  entries[e], entries[e + 1], entries[e + 2], entries[e + 3] = retry, remaining, refill, delay
  return passes
end

-- amend applies an entry that is not a step.
local extras = 1
local function amend(e, op, known)
  local k, l, cost = entries[e + 1], limits[entries[e + 2]], entries[e + 3]
  local state, at, remaining, refill, written, expiry = step(e), nil, nil, nil, nil, nil
  entries[e], entries[e + 1], entries[e + 2], entries[e + 3] = (known or op == RESET) and 0 or FOREIGN, 0, 0, 0
  if op == RESET then
    call('DEL', KEYS[k])
    states[k], owners[k] = nil, nil
    if l.size then
      stored[k] = false
    end
  elseif op > FORCE then
    local refund, report = l.amenders()
    at, remaining, refill, extras = read('<ddd', ARGV[3], extras)
    if known and op == REFUND and state then
      written, expiry = refund(state, l, clock, cost, at, remaining, refill)
    elseif known and op == REPORT and cost > 0 then
      written, expiry = report(state, l, clock, cost, math.min(at, l.ends and at or clock))
    end
  end
  if written then
    states[k], owners[k], expiries[k] = written, l, expiry
  end
end

-- mixed answers any call: it checks every entry, and then applies them in order.
local function mixed(first, last)
  local asked, known, failed = { unpack(entries, first, last + 3) }, true, {}
  for e = first, last, 4 do
    known = (step(e) ~= nil or entries[e] % OPS == RESET) and known
  end
  for e = first, known and last or 0, 4 do
    local head = entries[e] % MIXED
    if head % OPS <= PEEK then
      step(e, e, PEEK)
      failed[head - head % GROUPS] = failed[head - head % GROUPS] or entries[e] ~= 0
    end
  end
  for e = first, last, 4 do
    local i = e - first + 1
    local head = asked[i] % MIXED
    local op = head % OPS
    if op > FORCE or not known then
      amend(e, op, known)
    elseif op == FORCE then
      step(e, e, FORCE)
    elseif op == TAKE and not failed[0] and not failed[head - head % GROUPS] then
      entries[e + 1], entries[e + 2], entries[e + 3] = asked[i + 1], asked[i + 2], asked[i + 3]
      step(e, e, FORCE)
      entries[e] = 0 -- an earlier entry may have overdrawn this state; the check stands
    end
  end
end

local e = 2
while e < count * 4 do
  local head = entries[e]
  if head <= FORCE then
    step(e, e, head)
    e = e + 4
  else
    local last = e + (head % GROUPS - head % OPS) / OPS * 4
    if head < MIXED then
      step(e, last, TAKE)
    else
      mixed(e, last)
    end
    e = last + 4
  end
end

-- A state that is read whole is followed by the time until which its key is kept.
for k = 1, #KEYS do
  local l = owners[k]
  if l and k > plain then
    if states[k][CHANGED] then
      l.save(states[k], l)
    end
  elseif l and stored[k] and expiries[k] <= read('<d', stored[k], l.size + 1) then
    call('SETRANGE', KEYS[k], '0', states[k])
  elseif l then
    local keep, ttl = lifetime(l, expiries[k])
    call('PSETEX', KEYS[k], ttl, states[k] .. pack('<d', keep))
  end
end
entries[1] = clock
return pack(count == 1 and '<ddddd' or '<d' .. string.rep('dddd', count), unpack(entries, 1, count * 4 + 1))
