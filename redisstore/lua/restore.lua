-- This part of amend.lua raises a state that has lost usage.
--
-- A figure is what a node last saw in use, at its time asOf. Of that, least surely counts now
-- and most may, until its expiry. A state with less has lost usage, unless cost was given
-- back since.
--
-- After a loss, the state holds the greatest figure, and what has been spent since. If one
-- node restores 200, then 10 are spent, and then another node restores 600, it holds 610.

-- raise adds cost to a state. In a log, that cost has the given expiry.
local function raise(target, cost, expiry)
  local limit = target.limit
  local state = states[target.key]
  if limit.size then
    update(target, limit.step(state, clock, cost, FORCE, 0, true))
  else
    update(target, target.amenders.report(state, cost, math.min(expiry - limit.period, clock)))
  end
end

-- ranFasterSince reports a bucket that has had a higher rate since a figure's time. The figure
-- cannot have allowed for that.
local function ranFasterSince(target, asOf)
  local ranFaster = target.amenders.ranFaster
  local state = states[target.key]
  return ranFaster and state and ranFaster(state, asOf)
end

local function changedAt(target)
  local state = states[target.key]
  if not target.limit.size then
    return state[SEEN]
  end
  local _, seen = read('<Bd', state)
  return seen
end

-- repeatReset puts back a reset that Redis has lost. If the state holds usage from before
-- that, it is reset again, and raised to the newest figure if that is from after.
local function repeatReset(e, history, resetAt)
  local target = inspect(e)
  local raisedFromBefore = history[LOST_AT] > 0 and history[GREATEST_AS_OF] <= resetAt
  local holdsOlderUsage = target.used > 0 and (raisedFromBefore or changedAt(target) < resetAt)
  if not holdsOlderUsage then
    history[RESET_AT] = resetAt
    saveHistory(history, target.limit, forgottenAt(target.limit))
    return
  end
  local usedSince = 0
  if raisedFromBefore and history[NEWEST_AS_OF] > resetAt then
    usedSince = history[NEWEST_FIGURE]
  end
  resetState(target, history) -- This is as of now, since nodes have been told the usage that it drops.
  if usedSince > 0 then
    raise(inspect(e), usedSince, target.expiry)
  end
end

-- shortfall is what a state lacks of a figure, going by the state alone.
local function shortfall(target, history, figure)
  if ranFasterSince(target, figure.asOf) then
    return 0
  end
  local refunded = refundedSince(history, figure.asOf)
  local hasLost = target.used < figure.least - refunded
  if not hasLost and refunded == 0 and not target.limit.size then
    -- A node cannot tell how much of a log has expired, but its newest entry must be there.
    local oldestExpiry = target.detail
    hasLost = figure.expiry < oldestExpiry or figure.expiry > target.expiry
  end
  if not hasLost then
    return 0
  end
  return figure.most - refunded - target.used
end

-- restoreFigure reports whether Redis has lost usage since the figure's time.
local function restoreFigure(target, history, figure)
  local missing = shortfall(target, history, figure)
  local isKnownLoss = figure.asOf < history[LOST_AT]
  if not isKnownLoss and missing <= 0 then
    return false
  end
  if isKnownLoss then -- What has been spent since that loss must not hide a greater figure.
    missing = math.max(missing, figure.most - history[GREATEST_FIGURE])
  else
    history[LOST_AT] = clock
    history[GREATEST_FIGURE] = 0
    history[NEWEST_AS_OF] = 0
  end
  if missing > 0 then
    raise(target, missing, figure.expiry)
  end
  if figure.most > history[GREATEST_FIGURE] then
    history[GREATEST_FIGURE] = figure.most
    history[GREATEST_AS_OF] = figure.asOf
  end
  if figure.asOf > history[NEWEST_AS_OF] then
    history[NEWEST_FIGURE] = figure.most
    history[NEWEST_AS_OF] = figure.asOf
  end
  saveHistory(history, target.limit, figure.expiry)
  return true
end

local function restore(e, historyKey, asOf, expiry, resetAt)
  local history = loadHistory(historyKey)
  local figure = { most = entries[e + ENTRY_COST], least = entries[e + ENTRY_LEAST], asOf = asOf, expiry = expiry }
  local lostReset = resetAt > history[RESET_AT]
  local figureCounts = figure.least > 0 and (lostReset or asOf > history[RESET_AT])
  if lostReset then
    repeatReset(e, history, resetAt)
  end
  local lostUsage = false
  if figureCounts then
    lostUsage = restoreFigure(inspect(e), history, figure)
  end
  return lostUsage or lostReset
end

local function ensure(e, historyKey, asOf, expiry)
  local history = loadHistory(historyKey)
  if asOf <= history[RESET_AT] then
    return
  end
  local target = inspect(e)
  local missing = entries[e + ENTRY_LEAST] - refundedSince(history, asOf) - target.used
  if missing <= 0 or ranFasterSince(target, asOf) then
    return
  end
  raise(target, missing, expiry)
  if asOf < history[LOST_AT] then -- Another node's figure may hold this cost too.
    history[GREATEST_FIGURE] = history[GREATEST_FIGURE] + missing
    saveHistory(history, target.limit, expiry)
  end
end
