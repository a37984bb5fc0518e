-- This part of places.lua reads and writes the state of an in-flight limit. Its value in Redis
-- is a head and then a record for each holder, in no order.
--
--   head    format, whether someone waits, the places in use, when a record may next lapse
--   record  holder, epoch, count, until when it counts by itself
--
-- With thousands of leases the value is long, so a script copies it once, and not at each step.
-- Meanwhile the state is a table that never changes, which lets takeAll undo a take:
--
--   value                    the records as they were read or pruned, behind a head
--   isWanted, used, pruneAt  the head as it is now
--   change                   the latest change to a record, or nil
--
-- A change has the record's holder, epoch and count, its position in value as at, if it is
-- there, and the change before it as earlier.
local PLACES_HEAD_BYTES = 18
local RECORD_BYTES = 32
local FAR_FUTURE = 9e15

local function isPlaces(value)
  return byte(value) == FORMAT and #value % RECORD_BYTES == PLACES_HEAD_BYTES
end

local function decodePlaces(value)
  if not value then
    return { value = '', isWanted = 0, used = 0, pruneAt = FAR_FUTURE }
  end
  local _, isWanted, used, pruneAt = read('<BBdd', value)
  return { value = value, isWanted = isWanted, used = used, pruneAt = pruneAt }
end

local function encodePlaces(state)
  if type(state) == 'string' then -- as stepAlone leaves it
    return state
  end
  local value = state.value
  local change = state.change
  local ending = clock + LEASE_TIME
  local parts = { pack('<BBdd', FORMAT, state.isWanted, state.used, state.pruneAt) }
  local isWritten = {} -- by holder
  local replaced = {} -- positions in value
  while change do
    if not isWritten[change.holder] then
      isWritten[change.holder] = true
      replaced[#replaced + 1] = change.at
      if change.epoch > 0 or change.count > 0 then -- A lease that has ended leaves no record.
        parts[#parts + 1] = pack('<dddd', change.holder, change.epoch, change.count, ending)
      end
    end
    change = change.earlier
  end
  table.sort(replaced)
  local from = PLACES_HEAD_BYTES + 1
  for i = 1, #replaced do
    parts[#parts + 1] = string.sub(value, from, replaced[i] - 1)
    from = replaced[i] + RECORD_BYTES
  end
  parts[#parts + 1] = string.sub(value, from)
  return table.concat(parts)
end

-- findRecord returns the epoch and the count of a holder's record, or zeros, and its position in
-- the value, if it is there. It searches the bytes, and reads no other record.
local function findRecord(state, id)
  local change = state.change
  while change do
    if change.holder == id then
      return change.epoch, change.count, change.at
    end
    change = change.earlier
  end
  local idBytes = pack('<d', id)
  local at = string.find(state.value, idBytes, PLACES_HEAD_BYTES + 1, true)
  while at and (at - PLACES_HEAD_BYTES - 1) % RECORD_BYTES ~= 0 do
    at = string.find(state.value, idBytes, at + 1, true)
  end
  if not at then
    return 0, 0, nil
  end
  local _, itsEpoch, held = read('<ddd', state.value, at)
  return itsEpoch, held, at
end

-- prunePlaces returns the state without the records that have lapsed. ARGV[4] is the roster, as
-- leases.lua gave it to the node.
local function prunePlaces(state)
  local PRUNE_AT_MOST_EVERY = 250e3
  local roster = ARGV[4]
  local rosterTime = read('<d', roster)
  local value = encodePlaces(state)
  local kept = { string.sub(value, 1, PLACES_HEAD_BYTES) }
  local used = 0
  local pruneAt = FAR_FUTURE
  for at = PLACES_HEAD_BYTES + 1, #value, RECORD_BYTES do
    local id, itsEpoch, held, ending = read('<dddd', value, at)
    local counts = ending > clock
    if not counts and itsEpoch > 0 and held > 0 then
      counts = ending > rosterTime -- The roster is too old to tell.
      local listedAt = string.find(roster, pack('<d', id), 1, true)
      if listedAt then
        local _, floor, renewedUntil = read('<ddd', roster, listedAt)
        if itsEpoch >= floor then
          counts = true
          ending = math.max(ending, renewedUntil)
        end
      end
    end
    if counts then
      kept[#kept + 1] = pack('<dddd', id, itsEpoch, held, ending)
      used = used + math.max(held, 0)
      pruneAt = math.min(pruneAt, ending)
    end
  end
  pruneAt = math.max(pruneAt, clock + PRUNE_AT_MOST_EVERY)
  return { value = table.concat(kept), isWanted = state.isWanted, used = used, pruneAt = pruneAt }
end
