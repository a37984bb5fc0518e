-- This file has the constants, the clock and the arithmetic that all others use.
--
-- Times are in microseconds. Lua's numbers are exact up to 2^53, which holds any time,
-- period or cost, but not their products.

local call = redis.call
local pack = struct.pack
local read = struct.unpack
local byte = string.byte

-- These are the operations of packages driver and fleet. The first three are steps, and so
-- are a release and a renewal. They also serve as the modes of a step. The others are amendments.
local TAKE = 0
local PEEK = 1
local FORCE = 2
local REFUND = 3
local RESET = 4
local RELEASE = 5
local RENEW = 6
local REPORT = 7
local RESTORE = 8
local ENSURE = 9

-- These codes take the place of a wait in an answer. reply.go has the same list.
local NEVER = -1 -- The cost can never fit.
local FOREIGN = -2 -- The key holds a value that Weir did not write.
local SKEWED = -3 -- No calendar window that the node sent holds Redis's time.
local BEHIND = -4 -- The state has less in use than the node knows of.
local LOST = -5 -- A restore has found that Redis lost usage or a reset.

local MAX_USED = 4e12
local FORMAT = 1
local LONGER_FORMAT = 2

-- clock is the instant of every decision in this script. Only tests pass one in. Their clock
-- does not keep pace with Redis's, so their keys are kept for a minute longer.
local clock = tonumber(ARGV[5])
local extraMillis = 60000
if not clock then
  local time = call('TIME')
  clock = time[1] * 1e6 + time[2]
  extraMillis = 0
end

-- digits formats a number as an argument. Redis would format it much more slowly.
local formatted = {}
local function digits(n)
  local text = formatted[n]
  if not text then
    text = string.format('%d', n)
    formatted[n] = text
  end
  return text
end

-- lifetime returns until when to keep a key whose state has an expiry, as a time and as a
-- TTL. It adds a sixteenth of the period and rounds up to a second. Most writes can then
-- leave the TTL alone, which halves their cost.
local function lifetime(period, expiry)
  local LONGEST_LIFETIME = 7e15
  local left = expiry - clock + period / 16
  if left < 0 then
    left = 0
  elseif left > LONGEST_LIFETIME then
    left = LONGEST_LIFETIME
  end
  left = left - left % 1e6 + 1e6
  return clock + left, digits(left / 1000 + 1 + extraMillis)
end

-- muldiv returns the quotient and remainder of a * b / c, for c below 2^46. Past 53 bits
-- it multiplies by seven bits of b at a time.
local function muldiv(a, b, c)
  local product = a * b
  if product < 9e15 then
    local remainder = product % c
    return (product - remainder) / c, remainder
  end
  local small = a % c
  local whole = (a - small) / c * b
  local place = 1
  while place * 128 <= b do
    place = place * 128
  end
  local quotient = 0
  local remainder = 0
  while place >= 1 do
    local rest = b % place
    local sum = remainder * 128 + small * ((b - rest) / place)
    remainder = sum % c
    quotient = quotient * 128 + (sum - remainder) / c
    b = rest
    place = place / 128
  end
  return whole + quotient, remainder
end
