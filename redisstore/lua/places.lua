-- The state of an in-flight limit is a head and then a record for each holder, in no order.
-- The comment on fleet.Places says what they mean.
--
--   head    format, whether someone waits, the places in use, when a record may next lapse
--   record  holder, epoch, count, until when it counts by itself
--
-- A step finds its holder's record by a search of the bytes, and reads no other unless one may
-- have lapsed. The limit's extras are the holder, its epoch, and 1 if it waits. For a node,
-- least is RECORD_MUST_EXIST, or one more than the base. For a lease, it is MAY_RETAKE or 0.
kinds[PLACES] = function(count, _, capacity, _, _, extras)
  local PLACES_HEAD_BYTES = 18
  local RECORD_BYTES = 32
  local RECORD_MUST_EXIST = -1
  local MAY_RETAKE = 1

  -- These mirror LeaseTime and PlaceWait in package algorithm, and fleet.PlacesLifetime.
  local LEASE_TIME = 10e6
  local PLACE_WAIT = 1e6
  local PLACES_LIFETIME = 3600e6

  local FAR_FUTURE = 9e15

  local holder = extras[1]
  local epoch = extras[2]
  local waits = extras[3] == 1
  local holderBytes = pack('<d', holder)

  -- prune returns the state without the records that have lapsed, its places in use, and when
  -- to look again. ARGV[4] is the roster, as leases.lua gave it to the node.
  local function prune(state)
    local PRUNE_AT_MOST_EVERY = 250e3
    local roster = ARGV[4]
    local rosterTime = read('<d', roster)
    local kept = { string.sub(state, 1, PLACES_HEAD_BYTES) }
    local used = 0
    local pruneAt = FAR_FUTURE
    for at = PLACES_HEAD_BYTES + 1, #state, RECORD_BYTES do
      local id, itsEpoch, held, ending = read('<dddd', state, at)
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
    return table.concat(kept), used, math.max(pruneAt, clock + PRUNE_AT_MOST_EVERY)
  end

  -- split returns the epoch and the count of the holder's record, or zeros, and all other records.
  local function split(state)
    local at = string.find(state, holderBytes, PLACES_HEAD_BYTES + 1, true)
    while at and (at - PLACES_HEAD_BYTES - 1) % RECORD_BYTES ~= 0 do
      at = string.find(state, holderBytes, at + 1, true)
    end
    if not at then
      return 0, 0, string.sub(state, PLACES_HEAD_BYTES + 1)
    end
    local _, itsEpoch, held = read('<ddd', state, at)
    return itsEpoch, held, string.sub(state, PLACES_HEAD_BYTES + 1, at - 1) .. string.sub(state, at + RECORD_BYTES)
  end

  -- act returns the holder's count after an entry, whether its record is to be written, and the
  -- wait. room is what the other holders leave.
  local function act(mode, cost, least, own, room)
    if mode == RELEASE and epoch == 0 then
      return 0, true, 0
    elseif mode == RELEASE then
      return own - cost, true, 0
    elseif mode == RENEW and own > 0 then
      return own, true, 0
    end
    local fits = own + cost <= room and cost <= room -- A node's count can be negative for a moment.
    if mode == RENEW and not (fits and least == MAY_RETAKE) then
      return own, false, NEVER
    elseif mode == FORCE or (mode ~= PEEK and fits) then
      return own + cost, true, 0
    elseif cost > capacity then
      return own, false, NEVER
    elseif not fits then
      return own, false, PLACE_WAIT
    end
    return own, false, 0
  end

  local function step(state, now, cost, mode, least, _, k)
    local wasWanted = 0
    local usedBefore = 0
    local pruneAt = FAR_FUTURE
    local firstHolder
    local ownEpoch = 0
    local own = 0
    local otherRecords = ''
    if state and #state == PLACES_HEAD_BYTES + RECORD_BYTES then -- as it mostly is
      _, wasWanted, usedBefore, pruneAt, firstHolder, ownEpoch, own = read('<BBddddd', state)
    elseif state then
      _, wasWanted, usedBefore, pruneAt = read('<BBdd', state)
    end
    local others = usedBefore
    local isPruned = now >= pruneAt
    if isPruned then
      state, others, pruneAt = prune(state)
    end
    if state and (isPruned or firstHolder ~= holder) then
      ownEpoch, own, otherRecords = split(state)
    end
    if own > 0 then
      others = others - own
    end

    local startsEpoch = false
    if ownEpoch > epoch or (ownEpoch < epoch and least == RECORD_MUST_EXIST) then
      return nil, 0, now, BEHIND, 0, 0, 0
    elseif ownEpoch < epoch then
      own = 0
      if least > 1 then
        own = least - 1
      end
      startsEpoch = ownEpoch > 0 or own > 0
    end
    local writes, retry
    own, writes, retry = act(mode, cost, least, own, capacity - others)
    local used = others
    if own > 0 then
      used = others + own
    end

    local isWanted = wasWanted
    if wasWanted == 1 and used < usedBefore then
      isWanted = 0
      -- Where Redis forbids this, the waiters ask again every few seconds.
      redis.pcall('PUBLISH', string.match(KEYS[k], '^(.*):{') .. ':freed', KEYS[k])
    end
    if waits and retry == PLACE_WAIT then
      isWanted = 1
    end

    local changed
    if writes and epoch == 0 and own == 0 then -- A lease that has ended leaves no record.
      changed = pack('<BBdd', FORMAT, isWanted, used, pruneAt) .. otherRecords
    elseif writes or startsEpoch then
      local ending = now + LEASE_TIME
      if ending < pruneAt then
        pruneAt = ending
      end
      changed = pack('<BBdddddd', FORMAT, isWanted, used, pruneAt, holder, epoch, own, ending) .. otherRecords
    elseif isPruned or isWanted ~= wasWanted then
      changed = pack('<BBdd', FORMAT, isWanted, used, pruneAt) .. string.sub(state, PLACES_HEAD_BYTES + 1)
    end

    if used == 0 then
      return changed, now + LEASE_TIME, now, retry, capacity, 0, own
    end
    return changed, now + PLACES_LIFETIME, now, retry, capacity - used, PLACE_WAIT, own
  end

  local function isState(value)
    return byte(value) == FORMAT and #value % RECORD_BYTES == PLACES_HEAD_BYTES
  end

  return { count = count, capacity = capacity, step = step, isState = isState, size = -1 }
end
