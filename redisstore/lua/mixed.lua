-- This part of decide.lua decides any request, as the comment on fleet.Entry describes. Unless
-- a state is foreign or behind, it applies the amendments, checks every entry, and then
-- records the costs in order.
local AMENDMENT_BYTES = 40
local amendmentPosition = 1 -- in ARGV[3]

-- amendments has a function for each operation that is no step. It is built on first use.
local amendments
local function newAmendments()
  --include amend
  return { [REFUND] = refund, [RESET] = reset, [REPORT] = report, [RESTORE] = restore, [ENSURE] = ensure }
end

local function isStep(op)
  return op == TAKE or op == PEEK or op == FORCE or op == RELEASE or op == RENEW
end

-- findObstacle returns FOREIGN or BEHIND if the request must change nothing.
local function findObstacle(first, last)
  local mendsForeign = entries[last] % OPS == RESET
  local obstacle
  for e = first, last, WIDTH do
    if states[entries[e + ENTRY_KEY]] == nil and not mendsForeign then
      return FOREIGN
    end
    local op = entries[e] % OPS
    local least = entries[e + ENTRY_LEAST]
    -- A reset does not depend on its state, and the others have their own use for least.
    if least ~= 0 and (op == REFUND or isStep(op)) then
      step(e, PEEK, OBSERVE, least)
      if answers[e] == BEHIND then
        obstacle = BEHIND
      end
    end
  end
  return obstacle
end

-- reject answers a request that has met an obstacle. Only the entries that met it say so,
-- which lets the node name their limiter, or mend their state.
local function reject(first, last, obstacle)
  for e = first, last, WIDTH do
    local isForeign = obstacle == FOREIGN and states[entries[e + ENTRY_KEY]] == nil
    if isForeign or (obstacle == BEHIND and answers[e] == BEHIND) then
      answerCode(e, obstacle)
    else
      answerCode(e, 0)
    end
    if not isStep(entries[e] % OPS) then
      amendmentPosition = amendmentPosition + AMENDMENT_BYTES
    end
  end
end

local function amend(e, op)
  local position = amendmentPosition
  amendmentPosition = position + AMENDMENT_BYTES
  if op ~= RESET and states[entries[e + ENTRY_KEY]] == nil then
    return answerCode(e, 0) -- The reset that follows will drop this foreign value.
  end
  amendments = amendments or newAmendments()
  local foundLoss = amendments[op](e, read('<ddddd', ARGV[3], position))
  if op == REFUND or op == RESET then -- The node's view needs the state after it.
    step(e, PEEK, OBSERVE, 0)
    answers[e] = 0
  elseif foundLoss then
    answerCode(e, LOST)
  else
    answerCode(e, 0)
  end
end

-- checkAll returns the set of groups that refuse, each as GROUPS times its number.
local function checkAll(first, last)
  local refuses = {}
  for e = first, last, WIDTH do
    local head = entries[e] % MIXED
    local op = head % OPS
    if op == TAKE or op == PEEK then
      step(e, PEEK, entries[e + ENTRY_COST], 0)
      if answers[e] ~= 0 then
        refuses[head - head % GROUPS] = true
      end
    end
  end
  return refuses
end

local function decide(first, last)
  local obstacle = findObstacle(first, last)
  if obstacle then
    return reject(first, last, obstacle)
  end
  for e = first, last, WIDTH do
    local op = entries[e] % OPS
    if op == RELEASE or op == RENEW then
      step(e, op, entries[e + ENTRY_COST], entries[e + ENTRY_LEAST])
    elseif not isStep(op) then
      amend(e, op)
    end
  end
  local refuses = checkAll(first, last)
  for e = first, last, WIDTH do
    local head = entries[e] % MIXED
    local op = head % OPS
    if op == FORCE then
      step(e, FORCE, entries[e + ENTRY_COST], 0)
    elseif op == TAKE and not refuses[0] and not refuses[head - head % GROUPS] then
      step(e, FORCE, entries[e + ENTRY_COST], 0)
      answers[e] = 0 -- An earlier entry may have overdrawn this state, but the check stands.
    end
  end
end
