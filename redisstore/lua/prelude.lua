#!lua
-- The script is this file, one for each kind of state, step.lua, amend.lua and decide.lua.
--
-- The kinds mirror package algorithm, in microseconds. Lua's numbers are exact up
-- to 2^53, which holds any time, period or cost, but not their products.
--
-- The line at the top makes Redis refuse the whole script on a replica or when it
-- is out of memory, instead of failing at the first write.
--
-- A local in capitals is a constant, which lua.go inlines. Its line has no comment.

local call, pack, read, byte = redis.call, struct.pack, struct.unpack, string.byte

local TAKE, PEEK, FORCE, REFUND, RESET, REPORT, RESTORE, ENSURE = 0, 1, 2, 3, 4, 5, 6, 7
local NEVER, FOREIGN, SKEWED, BEHIND, LOST = -1, -2, -3, -4, -5
local MAX_USED = 4e12
local FORMAT, LONGER_FORMAT = 1, 2

-- The instant of every decision in this script. Only tests pass one in.
local clock, grace = tonumber(ARGV[4]), 60000
if not clock then
  local time = call('TIME')
  clock, grace = time[1] * 1e6 + time[2], 0
end

-- digits is a number as an argument. Redis would format it much more slowly.
local formatted = {}
local function digits(n)
  local text = formatted[n]
  if not text then
    text = string.format('%d', n)
    formatted[n] = text
  end
  return text
end

-- lifetime is until when to keep a key whose state expires then, as a time and as a
-- TTL. Its slack lets most writes leave the TTL alone, which halves their cost.
local function lifetime(l, expiry)
  local left = expiry - clock + l.period / 16
  left = left < 0 and 0 or left > 7e15 and 7e15 or left
  left = left - left % 1e6 + 1e6
  return clock + left, digits(left / 1000 + 1 + grace)
end

-- muldiv returns the quotient and remainder of a * b / c, for c below 2^46. Past
-- 53 bits it multiplies by seven bits of b at a time.
local function muldiv(a, b, c)
  local product = a * b
  if product < 9e15 then
    local r = product % c
    return (product - r) / c, r
  end
  local small = a % c
  local whole, q, r, place = (a - small) / c * b, 0, 0, 1
  while place * 128 <= b do
    place = place * 128
  end
  while place >= 1 do
    local rest = b % place
    local sum = r * 128 + small * ((b - rest) / place)
    r = sum % c
    q, b, place = q * 128 + (sum - r) / c, rest, place / 128
  end
  return whole + q, r
end

-- A kind is a function, so that a script pays only for the kinds that it uses. It
-- returns step, amenders, and either the size of its state or nil, load and save.
-- Given a state, or false for none:
--
--   step(state, limit, now, cost, mode, least, keepsRate) returns the time that it used, the
--     verdict (retry, remaining, refill, detail), the state if it recorded, and its expiry.
--     A bucket takes on the limit's rate unless keepsRate is set, and if that changes it,
--     also returns the state that it has without the cost.
--     remaining is negative in an overdraft. detail is a queue's delay, the cost in a
--     counter's current window, or the expiry of a log's oldest entry. If less than
--     least is in use, it records nothing, and retry is BEHIND. For a log, a negative
--     least is the expiry of an entry that must be there.
--   amenders() returns refund(state, limit, now, amount, at, remaining, refill) and
--     report(state, limit, now, cost, at). They return the state and its expiry, if changed.
--     A bucket also returns ranFaster(state, limit, since), which says whether it has been
--     repaid faster than the limit's rate at any time since then.
--
-- A state holds the time of its last change, from which time never runs backwards.
local kinds = { false, false, false, false }
