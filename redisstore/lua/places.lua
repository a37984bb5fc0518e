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

  local function find(state)
    local at = string.find(state, holderBytes, PLACES_HEAD_BYTES + 1, true)
    while at and (at - PLACES_HEAD_BYTES - 1) % RECORD_BYTES ~= 0 do
      at = string.find(state, holderBytes, at + 1, true)
    end
    return at
  end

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

  -- otherRecords are those of a state, but for the one at a position.
  local function otherRecords(state, at)
    if not at then
      return string.sub(state, PLACES_HEAD_BYTES + 1)
    end
    if #state == PLACES_HEAD_BYTES + RECORD_BYTES then
      return ''
    end
    return string.sub(state, PLACES_HEAD_BYTES + 1, at - 1) .. string.sub(state, at + RECORD_BYTES)
  end

  local function step(state, now, cost, mode, least, _, k)
    local wasWanted = 0
    local usedBefore = 0
    local pruneAt = FAR_FUTURE
    if state then
      _, wasWanted, usedBefore, pruneAt = read('<BBdd', state)
    else
      state = ''
    end
    local used = usedBefore
    local isPruned = now >= pruneAt
    if isPruned then
      state, used, pruneAt = prune(state)
    end

    local at = find(state)
    local ownEpoch = 0
    local own = 0
    if at then
      _, ownEpoch, own = read('<ddd', state, at)
    end
    local others = used
    if own > 0 then
      others = used - own
    end

    local writes = false
    if ownEpoch > epoch or (ownEpoch < epoch and least == RECORD_MUST_EXIST) then
      return nil, 0, now, BEHIND, 0, 0, 0
    elseif ownEpoch < epoch then
      own = math.max(least - 1, 0)
      writes = at ~= nil or own > 0
    end

    local retry = 0
    local fits = others + math.max(own, 0) + cost <= capacity
    if mode == RELEASE then
      own = own - cost
      writes = true
    elseif mode == RENEW and at then
      writes = true
    elseif mode == RENEW and not (fits and least == MAY_RETAKE) then
      retry = NEVER
    elseif mode == FORCE or (mode ~= PEEK and fits) then
      own = own + cost
      writes = true
    elseif cost > capacity then
      retry = NEVER
    elseif not fits then
      retry = PLACE_WAIT
    end
    local isEnded = mode == RELEASE and epoch == 0
    used = others
    if own > 0 and not isEnded then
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
    if isEnded then
      changed = pack('<BBdd', FORMAT, isWanted, used, pruneAt) .. otherRecords(state, at)
    elseif writes then
      local ending = now + LEASE_TIME
      if ending < pruneAt then
        pruneAt = ending
      end
      changed = pack('<BBdddddd', FORMAT, isWanted, used, pruneAt, holder, epoch, own, ending) .. otherRecords(state, at)
    elseif isPruned or isWanted ~= wasWanted then
      changed = pack('<BBdd', FORMAT, isWanted, used, pruneAt) .. otherRecords(state)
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
