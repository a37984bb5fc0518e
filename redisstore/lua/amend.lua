-- This part of mixed.lua has the amendments: refund, reset and report here, and restore and
-- ensure in restore.lua. Package fleet says what each must do.
--
-- Each is a function of the entry and its five numbers in ARGV[3], of which the first is the
-- index of the state's history in KEYS. It returns true if Redis has lost something.

--include history

local amendersOf = {} -- by limit

-- inspect returns the target of an amendment: the entry's key and limit, and what its state
-- has in use now.
local function inspect(e)
  local k = entries[e + ENTRY_KEY]
  local limit = limits[entries[e + ENTRY_LIMIT]]
  if not amendersOf[limit] then
    amendersOf[limit] = limit.amenders()
  end
  local target = { key = k, limit = limit, amenders = amendersOf[limit], used = 0, detail = 0, expiry = 0 }
  if states[k] ~= nil then
    local _, expiry, _, _, remaining, _, detail = limit.step(states[k], clock, 0, PEEK, 0, true)
    target.used = limit.capacity - remaining
    target.detail = detail
    target.expiry = expiry
  end
  return target
end

-- update gives a target the state that an amender has returned, if it has returned one.
local function update(target, changed, expiry)
  if changed then
    states[target.key] = changed
    expiries[target.key] = expiry
  end
end

-- forgottenAt is when no node can remember a figure from now any more. It mirrors Params.Memory.
local function forgottenAt(limit)
  return clock + limit.period * math.max(2, limit.capacity / math.max(limit.count, 1))
end

local function resetState(target, history)
  local k = target.key
  local limit = target.limit
  call('DEL', KEYS[k])
  expiries[k] = nil
  if limit.size then
    stored[k] = false
    states[k] = false
  else
    states[k] = limit.load(KEYS[k])
  end
  history[RESET_AT] = math.max(history[RESET_AT], clock)
  history[LOST_AT] = 0
  saveHistory(history, limit, math.max(target.expiry, forgottenAt(limit)))
end

local function reset(e, historyKey)
  resetState(inspect(e), loadHistory(historyKey))
end

local function refund(e, historyKey, at, remaining, refill, spentAt)
  local target = inspect(e)
  if target.used <= 0 then
    return
  end
  local amount = entries[e + ENTRY_COST]
  update(target, target.amenders.refund(states[target.key], amount, at, remaining, refill))
  local history = loadHistory(historyKey)
  noteRefund(history, amount, spentAt)
  saveHistory(history, target.limit, target.expiry)
end

local function report(e, _, at)
  local target = inspect(e)
  local cost = entries[e + ENTRY_COST]
  if cost <= 0 or target.limit.count == 0 then
    return
  end
  -- A node's estimate of Redis's time can be ahead. Under a calendar, at is a window's end.
  if not target.limit.ends then
    at = math.min(at, clock)
  end
  update(target, target.amenders.report(states[target.key], cost, at))
end

--include restore
