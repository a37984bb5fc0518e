-- KEYS     the states: first those read whole, then the logs
-- ARGV[1]  the number of keys read whole, then the limits
-- ARGV[2]  the entries of all calls, in order
-- ARGV[3]  at, remaining and refill for each refund or report, in order
-- ARGV[4]  the time, in tests
--
-- The reply is the time, then four numbers for each entry. script.go has the
-- other side of these layouts.

local plain, position = read('<H', ARGV[1])
local limits, made = {}, {}
while position <= #ARGV[1] do
  local kind, queue, count, period, capacity, grain, ends
  kind, queue, count, period, capacity, grain, ends, position = read('<BBddddB', ARGV[1], position)
  made[kind] = made[kind] or { kinds[kind]() }
  local operations = made[kind]
  local l = { count = count, period = period, capacity = capacity, grain = grain, queue = queue == 1,
    step = operations[1], refund = operations[2], report = operations[3], size = operations[4],
    load = operations[5], save = operations[6], ends = false }
  if ends > 0 then
    l.ends = { read('<' .. string.rep('d', ends), ARGV[1], position) }
    position = table.remove(l.ends)
  end
  limits[#limits + 1] = l
end

-- An entry is six numbers: the length of its call, op, group, key, limit, cost.
local count = #ARGV[2] / 17
local entries = { read('<' .. string.rep('HBHHHd', count), ARGV[2]) }
local states = plain > 0 and call('MGET', unpack(KEYS, 1, plain)) or {}
local expiries, owners, reply, extras = {}, {}, { clock }, 1

-- open finds an entry's state, and says whether Weir wrote it.
local function open(e)
  local k, l = entries[e + 4], limits[entries[e + 5]]
  if l.load then
    k = k + plain
    entries[e + 4] = k
    if not owners[k] then
      states[k], owners[k] = l.load(KEYS[k]), l
    end
    return states[k]
  end
  local state = states[k]
  return not state or #state == l.size and state:byte() == FORMAT
end

local function step(e, mode)
  local k, l, cost = entries[e + 4], limits[entries[e + 5]], entries[e + 6]
  if cost == 0 or l.count == 0 then
    mode = PEEK
  end
  local t, retry, remaining, refill, delay, state, expiry = l.step(states[k], l, clock, cost, mode)
  if state then
    states[k], expiries[k] = state, expiry
  end
  if retry > 0 then
    retry = retry + t - clock -- after Redis's clock has stepped back, it must catch up first
  end
  local r = e / 6 * 4
  reply[r + 2], reply[r + 3], reply[r + 4], reply[r + 5] = retry, remaining, refill, delay
  return retry == 0
end

local function answer(e, code)
  local r = e / 6 * 4
  reply[r + 2], reply[r + 3], reply[r + 4], reply[r + 5] = code, 0, 0, 0
end

local function amend(e, op, known)
  local k, l, cost = entries[e + 4], limits[entries[e + 5]], entries[e + 6]
  answer(e, 0)
  if op == RESET then
    call('DEL', KEYS[k])
    states[k], expiries[k] = l.load and l.load(KEYS[k]) or false, nil
    return
  end
  local at, remaining, refill, state, expiry
  at, remaining, refill, extras = read('<ddd', ARGV[3], extras)
  if not known then
    answer(e, FOREIGN)
  elseif op == REFUND and states[k] then
    state, expiry = l.refund(states[k], l, clock, cost, at, remaining, refill)
  elseif op == REPORT and cost > 0 then
    state, expiry = l.report(states[k], l, clock, cost, math.min(at, l.ends and at or clock))
  end
  if state then
    states[k], expiries[k] = state, expiry
  end
end

-- several is a call of more than one entry: check them all, then apply them.
local function several(first, last)
  local known, failed = true, {}
  for e = first, last, 6 do
    known = (open(e) or entries[e + 2] == RESET) and known
  end
  for e = first, last, 6 do
    if known and entries[e + 2] <= PEEK and not step(e, PEEK) then
      failed[entries[e + 3]] = true
    end
  end
  for e = first, last, 6 do
    local op = entries[e + 2]
    if op > FORCE then
      amend(e, op, known)
    elseif not known then
      answer(e, FOREIGN)
    elseif op == FORCE then
      step(e, FORCE)
    elseif op == TAKE and not failed[0] and not failed[entries[e + 3]] then
      step(e, FORCE)
      reply[e / 6 * 4 + 2] = 0 -- an earlier entry may have overdrawn this state; the check stands
    end
  end
end

local e = 0
while e < count * 6 do
  local length, op = entries[e + 1], entries[e + 2]
  if length > 1 or op > FORCE then
    several(e, e + (length - 1) * 6)
  elseif open(e) then
    step(e, op)
  else
    answer(e, FOREIGN)
  end
  e = e + length * 6
end

for k = 1, #KEYS do
  if k > plain then
    if states[k] and states[k].changed then
      owners[k].save(states[k], owners[k])
    end
  elseif expiries[k] then
    call('SET', KEYS[k], states[k], 'PX', ttl(expiries[k]))
  end
end
return pack('<' .. string.rep('d', count * 4 + 1), unpack(reply, 1, count * 4 + 1))
