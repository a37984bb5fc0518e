local amend, extras = nil, 1

-- mixed answers any request. Unless an entry has a foreign value or is behind, it
-- applies the amendments, checks every entry, and then applies the steps in order.
local function mixed(first, last)
  local asked = { unpack(entries, first, last + WIDTH - 1) }

  -- again steps an entry whose numbers may have been overwritten, and returns its retry.
  local function again(e, mode, cost, least)
    local i = e - first + 1
    entries[e + 1], entries[e + 2], entries[e + 3], entries[e + 4] = asked[i + 1], asked[i + 2], cost or asked[i + 3], least or 0
    step(e, e, mode)
    return entries[e]
  end

  -- A reset mends a foreign value, and makes the amendments before it moot.
  local resets, refusal, foreign = asked[last - first + 1] % OPS == RESET, nil, {}
  for e = first, last, WIDTH do
    local op, least = entries[e] % OPS, entries[e + 4]
    foreign[e] = step(e) == nil
    if foreign[e] and not resets then
      refusal = FOREIGN
    elseif op < RESET and least ~= 0 and again(e, PEEK, OBSERVE, least) == BEHIND then
      refusal = refusal or BEHIND
    end
  end

  for e = first, last, WIDTH do
    local i = e - first + 1
    local op = asked[i] % OPS
    if op > FORCE then
      local slot, a, b, c, d, lost
      slot, a, b, c, d, extras = read('<ddddd', ARGV[3], extras)
      if not refusal and (op == RESET or not foreign[e]) then
        amend = amend or amender()
        entries[e + 1], entries[e + 2], entries[e + 3], entries[e + 4] = asked[i + 1], asked[i + 2], asked[i + 3], asked[i + 4]
        lost = amend[op](e, slot, a, b, c, d)
        if op < REPORT then -- its node's view needs the state after it
          again(e, PEEK, OBSERVE)
        end
      end
      entries[e] = lost and LOST or 0
    end
  end
  if refusal then
    for e = first, last, WIDTH do
      entries[e] = (foreign[e] or refusal == BEHIND) and refusal or 0
    end
    return
  end

  local failed = {} -- by group
  for e = first, last, WIDTH do
    local head = asked[e - first + 1] % MIXED
    if head % OPS <= PEEK and again(e, PEEK) ~= 0 then
      failed[head - head % GROUPS] = true
    end
  end
  for e = first, last, WIDTH do
    local head = asked[e - first + 1] % MIXED
    if head % OPS == FORCE then
      again(e, FORCE)
    elseif head % OPS == TAKE and not failed[0] and not failed[head - head % GROUPS] then
      again(e, FORCE)
      entries[e] = 0 -- an earlier entry may have overdrawn this state; the check stands
    end
  end
end

local e = 2
while e < count * WIDTH do
  local head = entries[e]
  if head <= FORCE then
    step(e, e, head)
    e = e + WIDTH
  else
    local last = e + (head % GROUPS - head % OPS) / OPS * WIDTH
    if head < MIXED then
      step(e, last, TAKE)
    else
      mixed(e, last)
    end
    e = last + WIDTH
  end
end

-- A state that is read whole is followed by the time until which its key is kept.
for k = 1, #KEYS do
  local l = owners[k]
  if l and k > plain then
    if states[k][CHANGED] then
      l.save(states[k], l)
    end
  elseif l and stored[k] and expiries[k] <= read('<d', stored[k], #stored[k] - 7) then
    local hasGrown = #states[k] + 8 > #stored[k]
    call('SETRANGE', KEYS[k], '0', hasGrown and states[k] .. string.sub(stored[k], -8) or states[k])
  elseif l then
    local keep, ttl = lifetime(l, expiries[k])
    call('PSETEX', KEYS[k], ttl, states[k] .. pack('<d', keep))
  end
end
entries[1] = clock
return pack(count == 1 and '<dddddd' or '<d' .. string.rep('ddddd', count), unpack(entries, 1, count * WIDTH + 1))
