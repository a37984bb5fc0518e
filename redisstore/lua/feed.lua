#!lua
-- Keeps a feed of changes in the string KEYS[1]; internal/fleet/feed.go has its layout. ARGV[1]
-- is the operation:
--
--   read offset stamp size   lists up to size bytes from the offset, if the stamp is before it
--   append block ms          adds the block, and keeps the feed for at least that long
--   trim offset stamp ms     drops all before the offset, and keeps the rest for that long
--
-- It uses only commands that decisions use, so that it needs no further rights.
local feed = KEYS[1]
local operation = ARGV[1]

if operation == 'append' then
  local length = redis.call('SETRANGE', feed, 0, '') -- this writes nothing
  redis.call('SETRANGE', feed, length, ARGV[2])
  redis.call('PEXPIRE', feed, ARGV[3], 'NX')
  redis.call('PEXPIRE', feed, ARGV[3], 'GT')
  return {}
end

local offset = tonumber(ARGV[2])
local stamp = ARGV[3]
local last = -1
if operation == 'read' then
  last = offset + ARGV[4] - 1
end
local stamped = redis.call('GETRANGE', feed, offset - #stamp, last)
if string.sub(stamped, 1, #stamp) ~= stamp then
  return {}
end
local rest = string.sub(stamped, #stamp + 1)
if operation == 'trim' then
  redis.call('PSETEX', feed, ARGV[4], rest)
  return {}
end
return { rest }
