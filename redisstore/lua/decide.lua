-- KEYS     the states: first those read whole, then the logs
-- ARGV[1]  the number of keys read whole, then the limits
-- ARGV[2]  the entries of all calls, in order
-- ARGV[3]  at, remaining and refill for each refund or report, in order
-- ARGV[4]  the time, in tests
--
-- The reply is the time, then four numbers for each entry. script.go has the
-- other side of these layouts.

local header = ARGV[1]
local plain, position = read('<H', header)
local limits = {}
while position <= #header do
  local kind, queue, count, period, capacity, grain, ends
  kind, queue, count, period, capacity, grain, ends, position = read('<BBddddB', header, position)
  local step, amenders, size, load, save = kinds[kind + 1]()
  local l = { count = count, period = period, capacity = capacity, step = step, amenders = amenders, size = size,
    queue = queue == 1, ends = false }
  if load then
    l.grain, l.load, l.save = grain, load, save
  end
  if ends > 0 then
    l.ends = { read('<' .. string.rep('d', ends), header, position) }
    position = table.remove(l.ends)
  end
  limits[#limits + 1] = l
end

-- An entry is six numbers: the length of its call, op, group, key, limit, cost.
local count = #ARGV[2] / 17
local entries = { read('<' .. string.rep('HBHHHd', count), ARGV[2]) }
local states = plain > 0 and call('MGET', unpack(KEYS, 1, plain)) or {}
local owners, kept, expiries, reply = {}, {}, {}, { clock, 0, 0, 0, 0 }

-- open finds an entry's state, and says whether Weir wrote it.
local function open(e)
  local k, l = entries[e + 4], limits[entries[e + 5]]
  if l.size then
    local state = states[k]
    if not owners[k] and state and (#state ~= l.size + 8 or byte(state) ~= FORMAT) then
      return false
    elseif not owners[k] then
      owners[k], kept[k] = l, state and read('<d', state, l.size + 1) or 0
    end
    return true
  end
  k = k + plain
  entries[e + 4] = k
  if not owners[k] then
    states[k], owners[k] = l.load(KEYS[k]), l
  end
  return states[k]
end

-- step answers an entry, and says whether it fits. With trial, it returns what it
-- would record instead of keeping it.
local function step(e, mode, trial)
  local k, l, cost = entries[e + 4], limits[entries[e + 5]], entries[e + 6]
  if cost == 0 or l.count == 0 or trial and not l.size then -- a log would change in place
    mode = PEEK
  end
  local t, retry, remaining, refill, delay, state, expiry = l.step(states[k], l, clock, cost, mode)
  if state and not trial then
    states[k], expiries[k] = state, expiry
  end
  if retry > 0 then
    retry = retry + t - clock -- after Redis's clock has stepped back, it must catch up first
  end
  local r = e / 6 * 4
  reply[r + 2], reply[r + 3], reply[r + 4], reply[r + 5] = retry, remaining, refill, delay
  return retry == 0, state, expiry
end

-- general returns the function for any call but one known entry that is a step.
-- Most scripts have no such call, and making closures is a cost that shows.
local function general()
  local extras = 1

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
      owners[k], kept[k] = l, 0
      return
    end
    local at, remaining, refill, state, expiry
    local refund, report = l.amenders()
    at, remaining, refill, extras = read('<ddd', ARGV[3], extras)
    if not known then
      answer(e, FOREIGN)
    elseif op == REFUND and states[k] then
      state, expiry = refund(states[k], l, clock, cost, at, remaining, refill)
    elseif op == REPORT and cost > 0 then
      state, expiry = report(states[k], l, clock, cost, math.min(at, l.ends and at or clock))
    end
    if state then
      states[k], expiries[k] = state, expiry
    end
  end

  -- Check every entry, then apply them. A check is a trial of the real step, so
  -- that one that passes need not be repeated.
  local found, tried, triedExpiries, failedIn = {}, {}, {}, {}
  return function(first, last)
    local known = true
    for e = first, last, 6 do
      known = (open(e) or entries[e + 2] == RESET) and known
    end
    for e = first, known and last or -1, 6 do
      if entries[e + 2] <= PEEK then
        local i, fits = (e - first) / 6 + 1, nil
        found[i], fits, tried[i], triedExpiries[i] = states[entries[e + 4]], step(e, entries[e + 2], true)
        if not fits then
          failedIn[entries[e + 3]] = first
        end
      end
    end
    for e = first, last, 6 do
      local i, op, k = (e - first) / 6 + 1, entries[e + 2], entries[e + 4]
      if op > FORCE then
        amend(e, op, known)
      elseif not known then
        answer(e, FOREIGN)
      elseif op == FORCE then
        step(e, FORCE)
      elseif op == PEEK or failedIn[0] == first or failedIn[entries[e + 3]] == first then
        if tried[i] then -- its answer counted a cost that is not recorded after all
          step(e, PEEK)
          reply[e / 6 * 4 + 2] = 0
        end
      elseif tried[i] and states[k] == found[i] then
        states[k], expiries[k] = tried[i], triedExpiries[i]
      else
        step(e, FORCE)
        reply[e / 6 * 4 + 2] = 0 -- an earlier entry may have overdrawn this state; the check stands
      end
    end
  end
end

local e, several = 0, nil
while e < count * 6 do
  local length, op, k = entries[e + 1], entries[e + 2], entries[e + 4]
  if length == 1 and op <= FORCE and open(e) then
    step(e, op)
  else
    entries[e + 4], several = k, several or general()
    several(e, e + (length - 1) * 6)
  end
  e = e + length * 6
end

-- A state that is read whole is followed by the time until which its key is kept.
for k = 1, #KEYS do
  local state, expiry = states[k], expiries[k]
  if k > plain then
    if state and state.changed then
      owners[k].save(state, owners[k])
    end
  elseif expiry and expiry <= kept[k] then
    call('SETRANGE', KEYS[k], '0', state)
  elseif expiry then
    local keep, ttl = lifetime(owners[k], expiry)
    call('PSETEX', KEYS[k], ttl, state .. pack('<d', keep))
  end
end
return pack('<' .. string.rep('d', count * 4 + 1), unpack(reply, 1, count * 4 + 1))
