-- This part of amend.lua keeps a state's history, which tells lost usage from usage that was
-- given back. A state has one under a key of its own, from its first refund, reset or loss
-- until no node can remember a time before those.
local HISTORY = '<Bdddddddddddddd'
local HISTORY_BYTES = 113

-- A loaded history is an array of these fields.
local HISTORY_FORMAT = 1 -- 0 until it has been saved
local RESET_AT = 2 -- the time of the last reset; no figure from before it counts
local REFUNDED = 3 -- the sum of all refunds
local FIRST_REFUND_AT = 4
local REFUNDED_OLDER = 5 -- the sum of the refunds whose cost is older than the first refund
local OLDEST_COST_AT = 6 -- when the oldest cost was spent that has been refunded
local LAST_REFUND_AT = 7
local LAST_AMOUNT = 8
local EARLIER_REFUND_AT = 9 -- the time of the refund before the last
local LOST_AT = 10 -- when the last loss was noticed
local GREATEST_FIGURE = 11 -- of those from before that loss
local GREATEST_AS_OF = 12
local NEWEST_FIGURE = 13 -- of those from before that loss
local NEWEST_AS_OF = 14
local KEPT_UNTIL = 15 -- until when Redis keeps the key
local HISTORY_KEY = 16 -- an index into KEYS, which is not stored

local function loadHistory(k)
  local value = stored[k]
  if not value or #value ~= HISTORY_BYTES or byte(value) ~= FORMAT then
    value = string.rep('\0', HISTORY_BYTES)
  end
  local history = { read(HISTORY, value) }
  history[HISTORY_KEY] = k
  return history
end

-- saveHistory keeps the key until an expiry at least.
local function saveHistory(history, limit, expiry)
  local ttl
  if expiry > history[KEPT_UNTIL] or history[HISTORY_FORMAT] == 0 then
    history[KEPT_UNTIL], ttl = lifetime(limit.period, expiry)
  end
  history[HISTORY_FORMAT] = FORMAT
  local k = history[HISTORY_KEY]
  local value = pack(HISTORY, unpack(history, 1, KEPT_UNTIL))
  if ttl then
    call('PSETEX', KEYS[k], ttl, value)
  else
    call('SETRANGE', KEYS[k], '0', value)
  end
  stored[k] = value
end

local function noteRefund(history, amount, spentAt)
  if history[FIRST_REFUND_AT] == 0 then
    history[FIRST_REFUND_AT] = clock
    history[OLDEST_COST_AT] = spentAt
  end
  history[OLDEST_COST_AT] = math.min(history[OLDEST_COST_AT], spentAt)
  if spentAt <= history[FIRST_REFUND_AT] then
    history[REFUNDED_OLDER] = math.min(history[REFUNDED_OLDER] + amount, 2 * MAX_USED)
  end
  history[EARLIER_REFUND_AT] = history[LAST_REFUND_AT]
  history[LAST_REFUND_AT] = math.max(history[LAST_REFUND_AT], clock)
  history[LAST_AMOUNT] = amount
  history[REFUNDED] = math.min(history[REFUNDED] + amount, 2 * MAX_USED)
end

-- refundedSince is the most that can have been refunded since a time, of cost from before it.
-- After refunds of 5, 7 and 2, it is 2 for a time between the last two. For a time between
-- the first two it is all 14, as a history does not keep each refund.
local function refundedSince(history, asOf)
  if history[LAST_REFUND_AT] < asOf or history[OLDEST_COST_AT] > asOf then
    return 0
  end
  if history[FIRST_REFUND_AT] > asOf then
    return history[REFUNDED_OLDER]
  end
  if history[EARLIER_REFUND_AT] < asOf then
    return history[LAST_AMOUNT]
  end
  return history[REFUNDED]
end
