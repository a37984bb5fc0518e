#!lua
-- Renews the lease of node ARGV[1], with the floor ARGV[2], for ARGV[3] microseconds. ARGV[4]
-- is the time, in tests.
--
-- KEYS[1] holds the format, and then each living node's ID, floor and end of lease. The reply
-- is a roster, which has the time in the place of the format, and 1 if the node was not on it.
local LEASES_FORMAT = 1
local LEASE_BYTES = 24

local node = tonumber(ARGV[1])
local now = tonumber(ARGV[4])
if not now then
  local time = redis.call('TIME')
  now = time[1] * 1e6 + time[2]
end

local stored = redis.call('MGET', KEYS[1])[1]
if not stored or string.byte(stored) ~= LEASES_FORMAT or #stored % LEASE_BYTES ~= 1 then
  stored = ''
end

local isNew = 1
local living = { struct.pack('<ddd', node, ARGV[2], now + ARGV[3]) }
for at = 2, #stored, LEASE_BYTES do
  local id, _, ending = struct.unpack('<ddd', stored, at)
  if ending > now and id == node then
    isNew = 0
  elseif ending > now then
    living[#living + 1] = string.sub(stored, at, at + LEASE_BYTES - 1)
  end
end

local leases = table.concat(living)
redis.call('PSETEX', KEYS[1], string.format('%d', ARGV[3] / 1000), string.char(LEASES_FORMAT) .. leases)
return { struct.pack('<d', now) .. leases, tostring(isNew) }
