-- This part of log.lua reads and writes a log, which is one string:
--
--   entries [0, HEAD)       have expired
--   entries [HEAD, NEWEST)  each have an expiry and a running total, modulo WRAP
--   GAP entries             are unused, because a string cannot be cut short in place
--   the refund tree         in format 2 only: a node for each of the above, then origin and top
--   the trailer             has all that most decisions need, the newest entry included
--
-- The cost through an entry is its total less BASE. With totals of 12, 15 and 19 and a base
-- of 10, the entries cost 2, 3 and 4, and a USED of 14 leaves 5 for the newest. When the
-- first expires, the base becomes 12, and no total is rewritten.
--
-- The oldest and the newest entry are never empty. A log has format 2 only while it has a tree.

-- A loaded log is an array. These fields, and then the format, make up the trailer.
local SEEN = 1 -- the time of the last change
local OLDEST_EXPIRY = 2
local NEWEST_EXPIRY = 3
local USED = 4
local BASE = 5
local KEPT = 6 -- until when Redis keeps the key
local HEAD = 7 -- the index of the oldest entry
local NEWEST = 8 -- the index of the newest entry, and so the number of those before it
local GAP = 9

-- These fields are not stored.
local KEY = 10
local FRESH = 11 -- whether the next save replaces the whole string
local UNSAVED = 12 -- whether the trailer has changed since the last save
local BLOCK = 13 -- the entries that were read last, or false
local BLOCK_START = 14 -- the index of the first of those
local TREE = 15 -- the refund tree, or false

local TRAILER = '<ddddddIIIB'
local TRAILER_BYTES = 61
local FORMAT_WITH_TREE = 2
local BLOCK_ENTRIES = 16

local tryCall = redis.pcall

-- load returns nothing for a value that is not a log.
local function load(key)
  local trailer = tryCall('GETRANGE', key, '-61', '-1')
  if trailer == '' then
    return { 0, 0, 0, 0, 0, 0, 0, 0, 0, key, true, false, false, 0, false }
  end
  if #trailer ~= TRAILER_BYTES then
    return
  end
  local seen, oldestExpiry, newestExpiry, used, base, kept, head, newest, gap, format = read(TRAILER, trailer)
  local tree = false
  if format == FORMAT_WITH_TREE then
    local origin, top = read('<II', call('GETRANGE', key, '-69', '-62'))
    tree = refundTree(key, newest + gap, origin, top)
  elseif format ~= FORMAT then
    return
  end
  return { seen, oldestExpiry, newestExpiry, used, base, kept, head, newest, gap, key, false, false, false, 0, tree }
end

-- readEntries returns the bytes of the entries [from, to).
local function readEntries(log, from, to)
  if from >= to then
    return ''
  end
  return call('GETRANGE', log[KEY], digits(from * ENTRY_BYTES), digits(to * ENTRY_BYTES - 1))
end

-- save writes the trailer and, if they are given, the last entries before the gap.
local function save(log, entries)
  local ttl
  if log[NEWEST_EXPIRY] > log[KEPT] or log[FRESH] then
    log[KEPT], ttl = lifetime(period, log[NEWEST_EXPIRY])
  end

  local tree = log[TREE]
  local format = FORMAT
  if tree then
    format = FORMAT_WITH_TREE
  end
  local tail = pack(TRAILER, log[SEEN], log[OLDEST_EXPIRY], log[NEWEST_EXPIRY], log[USED], log[BASE], log[KEPT], log[HEAD], log[NEWEST], log[GAP], format)
  local size = log[NEWEST] + log[GAP]
  local offset = size * ENTRY_BYTES
  if tree then
    tail = pack('<II', tree.origin, tree.top) .. tail
    offset = offset + size * NODE_BYTES
  elseif entries and log[GAP] == 0 then -- They are next to the trailer, so one write does both.
    tail = entries .. tail
    offset = offset - #entries
    entries = nil
  end

  local key = log[KEY]
  if not log[FRESH] then
    call('SETRANGE', key, digits(offset), tail)
    if entries then
      call('SETRANGE', key, digits(log[NEWEST] * ENTRY_BYTES - #entries), entries)
    end
    if ttl then
      call('PEXPIRE', key, ttl)
    end
  elseif entries then
    call('PSETEX', key, ttl, entries)
    call('SETRANGE', key, digits(offset), tail)
  else
    call('PSETEX', key, ttl, tail)
  end
  log[FRESH] = false
  log[UNSAVED] = false
  log[BLOCK] = false
end

-- entry returns the expiry of entry i, and the cost through it. With expiryOnly it spares the
-- reads of the tree, and the cost is not to be used.
local function entry(log, i, expiryOnly)
  if i >= log[NEWEST] then
    return log[NEWEST_EXPIRY], log[USED]
  end
  local block = log[BLOCK]
  local offset = (i - log[BLOCK_START]) * ENTRY_BYTES
  if not block or offset < 0 or offset >= #block then
    block = readEntries(log, i, math.min(i + BLOCK_ENTRIES, log[NEWEST]))
    offset = 0
    log[BLOCK] = block
    log[BLOCK_START] = i
  end
  local expiry, total = read('<dd', block, offset + 1)
  if log[TREE] and not expiryOnly then
    total = total + log[TREE].after(i)
  end
  return expiry, (total - log[BASE]) % WRAP
end

-- search finds the first entry from start on that expires after a time and brings the cost
-- to an amount, or else the newest. The answer is mostly near start, so it is an exponential
-- search: it looks at start, and then 1, 3, 7 and 15 entries further.
local function search(log, start, after, amount)
  local low = start
  local high = log[NEWEST]
  local stride = 0
  while low < high do
    local i = math.min(low + stride, math.floor((low + high) / 2))
    local expiry, through = entry(log, i, amount == 0)
    if expiry > after and through >= amount then
      high = i
    else
      low = i + 1
      if i > start then
        stride = stride * 2 + 1
      end
    end
  end
  return low
end

local function clear(log)
  log[OLDEST_EXPIRY] = 0
  log[NEWEST_EXPIRY] = 0
  log[USED] = 0
  log[BASE] = 0
  log[HEAD] = 0
  log[NEWEST] = 0
  log[GAP] = 0
  log[FRESH] = true
  log[BLOCK] = false
  log[TREE] = false
end

-- reserve is the gap that a log with a tree keeps for new entries, as they cannot push the
-- tree aside. It also covers the trailer that the log had without one.
local function reserve(live)
  return math.floor(live / 4) + 4
end

-- compact writes the log anew, without its expired entries.
local function compact(log)
  local head = log[HEAD]
  local live = log[NEWEST] - head
  local tree = log[TREE]
  local entries = readEntries(log, head, log[NEWEST])
  log[HEAD] = 0
  log[NEWEST] = live
  log[GAP] = 0
  log[FRESH] = true
  log[TREE] = false

  local nodes
  if tree and live >= 2 * count then -- Most of the entries may be empty.
    entries = tree.fold(entries, head, log[BASE])
    log[NEWEST] = #entries / ENTRY_BYTES
  elseif tree and tree.top > head then
    log[GAP] = math.max(reserve(live), tree.top - head - live)
    log[TREE], nodes = tree.moved(head, live + log[GAP])
  end
  save(log, entries)
  if nodes then
    call('SETRANGE', log[KEY], digits((log[NEWEST] + log[GAP]) * ENTRY_BYTES), nodes)
  end
end

-- append moves the newest entry out of the trailer, given the cost through it, and starts
-- another with an expiry.
local function append(log, through, nextExpiry)
  local live = log[NEWEST] - log[HEAD]
  if live >= count and not log[TREE] then
    -- Only an overdraft has this many entries. To bound the log, the oldest joins the next.
    live = live - 1
    log[HEAD] = log[HEAD] + 1
    log[OLDEST_EXPIRY] = entry(log, log[HEAD])
  end
  local wastesRoom = log[HEAD] + log[GAP] > 8 + live / 2
  local lacksRoom = log[TREE] and log[GAP] == 0
  if wastesRoom or lacksRoom then
    compact(log)
  end

  local total = log[BASE] + through
  if log[TREE] then
    total = total - log[TREE].after(log[NEWEST])
  end
  local appended = pack('<dd', log[NEWEST_EXPIRY], total % WRAP)
  log[NEWEST_EXPIRY] = nextExpiry
  log[NEWEST] = log[NEWEST] + 1
  if log[GAP] > 0 then
    log[GAP] = log[GAP] - 1
  end
  save(log, appended)
end
