-- This part of log.lua takes a refund out of the entry that holds its cost.
--
-- A refund near the end rewrites the totals behind it. One that is further back is noted in
-- the refund tree, and can leave its entry empty.
local MOST_REWRITTEN = 128

-- The next three functions run after USED has been lowered.

local function dropNewest(log)
  local start = log[NEWEST] - 1
  if log[TREE] then -- The entries before the newest may be empty.
    start = log[HEAD]
  end
  local newest = search(log, start, 0, log[USED])
  log[NEWEST_EXPIRY] = entry(log, newest, true)
  log[GAP] = log[GAP] + log[NEWEST] - newest
  log[NEWEST] = newest
end

-- takeByRewriting returns the entries that must be saved, if any.
local function takeByRewriting(log, i, taken, empties)
  local from = i
  if empties then
    from = i + 1
  end
  local entries = readEntries(log, from, log[NEWEST])
  local rewritten = {}
  for position = 1, #entries, ENTRY_BYTES do
    local expiry, total = read('<dd', entries, position)
    rewritten[#rewritten + 1] = pack('<dd', expiry, (total - taken) % WRAP)
  end
  if empties then
    if i == log[HEAD] then
      log[OLDEST_EXPIRY] = entry(log, i + 1, true)
    end
    log[NEWEST] = log[NEWEST] - 1
    log[GAP] = log[GAP] + 1
  end
  if #rewritten > 0 then
    return table.concat(rewritten)
  end
end

local function takeByNoting(log, i, taken, empties)
  if not log[TREE] then
    log[GAP] = log[GAP] + reserve(log[NEWEST] - log[HEAD])
    log[TREE] = refundTree(log[KEY], log[NEWEST] + log[GAP], 0, 0)
    save(log) -- Redis fills the space before the trailer with zeros.
  end
  log[TREE].note(i, taken)
  log[BASE] = (log[BASE] + taken) % WRAP
  if empties and i == log[HEAD] then
    log[HEAD] = search(log, i, 0, 1)
    log[OLDEST_EXPIRY] = entry(log, log[HEAD], true)
  end
end

-- findHolder returns the index and the cost of the entry to take an amount from. That is the
-- first one with the expiry, or a later one, that is not empty. A report can have joined a
-- later entry than its time says, so if that one costs less than the amount, one of the next
-- few that costs enough is preferred. reach is how many of them to look at.
local function findHolder(log, expiry, amount, reach)
  local _
  local first = search(log, log[HEAD], expiry - 1, 0)
  local before = 0
  if first > log[HEAD] then
    _, before = entry(log, first - 1)
  end
  first = search(log, first, 0, before + 1)

  local firstCost
  for i = first, math.min(first + reach, log[NEWEST]) do
    local _, through = entry(log, i)
    local cost = through - before
    if cost >= amount then
      return i, cost
    end
    firstCost = firstCost or cost
    before = through
  end
  return first, firstCost
end

-- refund saves the log itself. In the place of remaining, wasReported is 1 if the cost may
-- have come in a report, and otherwise 0.
local function refund(log, amount, at, wasReported)
  local now = advance(log)
  local expiry = math.min(expiryOf(at), log[NEWEST_EXPIRY])
  if expiry <= now or amount == 0 then
    return
  end
  local i, cost = findHolder(log, expiry, amount, wasReported * MOST_REWRITTEN)
  local taken = math.min(amount, cost)
  local empties = taken == cost
  log[SEEN] = now
  log[USED] = log[USED] - taken

  local isNearEnd = log[NEWEST] - i <= MOST_REWRITTEN
  local isInTree = log[TREE] and i < log[TREE].top
  local rewritten
  if log[USED] == 0 then
    clear(log)
  elseif i == log[NEWEST] then
    if empties then
      dropNewest(log)
    end
  elseif isNearEnd and not isInTree then
    rewritten = takeByRewriting(log, i, taken, empties)
  else
    takeByNoting(log, i, taken, empties)
  end
  save(log, rewritten)
end
