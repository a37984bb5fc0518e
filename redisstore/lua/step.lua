-- KEYS     first the keys that are read whole, then the logs
-- ARGV[1]  the number of keys read whole, the deadline, then the limits
-- ARGV[2]  a spare byte, then the entries of all requests, in order
-- ARGV[3]  five numbers for each amendment, in order; amend.lua names them
-- ARGV[4]  the time, in tests
--
-- An entry is five numbers: its head, key, limit, cost and least. The head is op + OPS *
-- (the entries that follow in its request) + GROUPS * group, plus MIXED unless the
-- request is one step, or takes in group 0 from distinct keys. A peek with the cost OBSERVE
-- is no caller's: it has a cost of 0, and leaves a bucket's rate alone.
--
-- The reply overwrites these: the time, then retry, remaining, refill, detail and expiry
-- for each entry. After the deadline, it is the time alone. arguments.go and script.go
-- have the other side of the layouts.
local OPS, GROUPS, MIXED, WIDTH, OBSERVE = 8, 2 ^ 16, 2 ^ 31, 5, -1

local header = ARGV[1]
local plain, deadline, position = read('<Hd', header)
if clock > deadline then
  return pack('<d', clock)
end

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

local count = (#ARGV[2] - 1) / 24
local entries = { read(count == 1 and '<BIHHdd' or '<B' .. string.rep('IHHdd', count), ARGV[2]) }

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
      local isLonger = #state == size + 16 and byte(state) == LONGER_FORMAT
      state = isLonger and state or nil
    end
  elseif not state then
    state = l.load(KEYS[k])
    states[k] = state
  end
  if not mode then
    return state
  end

  local t, retry, remaining, refill, detail, written, expiry, rerated = clock, FOREIGN, 0, 0, 0, nil, 0, nil
  local observes = cost == OBSERVE
  if observes then
    cost = 0
  end
  if state ~= nil then -- a log changes in place, so it cannot be tried
    local peek = cost == 0 or l.count == 0 or e < last and not size
    t, retry, remaining, refill, detail, written, expiry, rerated = l.step(state, l, clock, cost, peek and PEEK or mode, entries[e + 4], observes)
  end
  local passes = retry == 0 and mode ~= PEEK
  if e < last then
    passes = step(e + WIDTH, last, passes and TAKE or PEEK)
    if passes ~= (written ~= nil) then
      step(e, e, passes and TAKE or PEEK)
      return passes
    end
  end
  written = written or rerated
  if written then
    owners[k] = l
    if size then
      states[k], expiries[k] = written, expiry
    end
  end
  if retry > 0 then
    retry = retry + t - clock -- after Redis's clock has stepped back, it must catch up first
  end
  entries[e], entries[e + 1], entries[e + 2], entries[e + 3], entries[e + 4] = retry, remaining, refill, detail, expiry
  return passes
end
