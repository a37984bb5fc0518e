-- This file decides the requests in order. A request is one or more entries, and the head of
-- its first entry says how many follow and of what sort; arguments.lua has the formula.
--
-- Nearly all requests are one step, or several takes from distinct keys, and those are decided
-- here. Any other goes to mixed.lua: one with a shadow group, an amendment, a key that it
-- repeats, or a peek or a charge among several entries.

-- takeAll records all of the takes from first through last, or none. To step most entries
-- only once, it expects them to pass. It takes from a state that is read whole at once, and
-- undoes that if a later entry refuses. A take from a log cannot be undone, so a log is
-- checked first, and is taken from when the outcome is known.
local function takeAll(first, last)
  local undo -- For each take: its entry, and the state and the expiry before it.
  local undoSize = 0
  local passes = true
  for e = first, last, WIDTH do
    local k = entries[e + ENTRY_KEY]
    local mode = PEEK
    if passes and e == last then
      mode = TAKE
    elseif passes and k <= wholeKeys then
      mode = TAKE
      undo = undo or { nil, nil, nil }
      undo[undoSize + 1] = e
      undo[undoSize + 2] = states[k]
      undo[undoSize + 3] = expiries[k]
      undoSize = undoSize + 3
    end
    step(e, mode, entries[e + ENTRY_COST], entries[e + ENTRY_LEAST])
    if answers[e] ~= 0 then
      passes = false
    end
  end

  if passes then
    for e = first, last - WIDTH, WIDTH do
      if entries[e + ENTRY_KEY] > wholeKeys then
        step(e, TAKE, entries[e + ENTRY_COST], 0)
      end
    end
    return
  end
  for i = 1, undoSize, 3 do
    local e = undo[i]
    if answers[e] == 0 then -- The entry that refused has taken nothing.
      local k = entries[e + ENTRY_KEY]
      states[k] = undo[i + 1]
      expiries[k] = undo[i + 2]
      step(e, PEEK, entries[e + ENTRY_COST], entries[e + ENTRY_LEAST])
    end
  end
end

local decideMixed
local first = FIRST_ENTRY
while first <= lastEntry do
  local head = entries[first]
  local last = first
  if head == TAKE or head == PEEK or head == FORCE or head == RELEASE or head == RENEW then
    step(first, head, entries[first + ENTRY_COST], entries[first + ENTRY_LEAST])
  else
    -- These are the digits of the head that count the entries after the first.
    local following = (head % GROUPS - head % OPS) / OPS
    last = first + following * WIDTH
    if head < MIXED then
      takeAll(first, last)
    else
      if not decideMixed then
        --include mixed
        decideMixed = decide
      end
      decideMixed(first, last)
    end
  end
  first = last + WIDTH
end
