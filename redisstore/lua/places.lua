-- An in-flight limit. places_state.lua has its state, and the comment on fleet.Places says what
-- the records mean.
--
-- The limit's extras are the holder, its epoch, and 1 if it waits. For a node, least is
-- RECORD_MUST_EXIST, or one more than the base. For a lease, it is MAY_RETAKE or 0.
kinds[PLACES] = function(count, _, capacity, _, _, extras)
  local RECORD_MUST_EXIST = -1
  local MAY_RETAKE = 1

  -- These mirror LeaseTime and PlaceWait in package algorithm, and fleet.PlacesLifetime.
  local LEASE_TIME = 10e6
  local PLACE_WAIT = 1e6
  local PLACES_LIFETIME = 3600e6

  local holder = extras[1]
  local epoch = extras[2]
  local waits = extras[3] == 1

  --include places_state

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

  -- stepAlone is the usual step: a node changes a value that has no record but its own, and that
  -- nobody waits for. It saves the time of building tables. It returns nothing if the step is
  -- not of that sort.
  local function stepAlone(value, now, cost, mode, least)
    local pruneAt = now + LEASE_TIME
    local own = 0
    if value then
      if #value ~= PLACES_HEAD_BYTES + RECORD_BYTES then
        return
      end
      local _, isWanted, id, ownEpoch
      _, isWanted, _, pruneAt, id, ownEpoch, own = read('<BBddddd', value)
      if id ~= holder or ownEpoch ~= epoch or isWanted == 1 or now >= pruneAt then
        return
      end
    elseif least ~= 1 then
      return
    end
    local writes
    own, writes = act(mode, cost, least, own, capacity)
    if writes and own >= 0 then
      return pack('<BBdddddd', FORMAT, 0, own, pruneAt, holder, epoch, own, now + LEASE_TIME), own
    end
  end

  -- answer returns what a step does.
  local function answer(changed, now, retry, used, own)
    if used == 0 then
      return changed, now + LEASE_TIME, now, retry, capacity, 0, own
    end
    return changed, now + PLACES_LIFETIME, now, retry, capacity - used, PLACE_WAIT, own
  end

  local function step(state, now, cost, mode, least, _, k)
    if type(state) ~= 'table' then
      if epoch > 0 then
        local changed, own = stepAlone(state, now, cost, mode, least)
        if changed then
          return answer(changed, now, 0, own, own)
        end
      end
      state = decodePlaces(state)
    end
    local usedBefore = state.used
    local isPruned = now >= state.pruneAt
    if isPruned then
      state = prunePlaces(state)
    end
    local ownEpoch, own, at = findRecord(state, holder)
    local others = state.used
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

    local isWanted = state.isWanted
    if isWanted == 1 and used < usedBefore then
      isWanted = 0
      -- Where Redis forbids this, the waiters ask again every few seconds.
      redis.pcall('PUBLISH', string.match(KEYS[k], '^(.*):{') .. ':freed', KEYS[k])
    end
    if waits and retry == PLACE_WAIT then
      isWanted = 1
    end

    local change = state.change
    local pruneAt = state.pruneAt
    if writes or startsEpoch then
      if change and change.holder == holder then -- This keeps a node's list at one change.
        change = change.earlier
      end
      change = { holder = holder, epoch = epoch, count = own, at = at, earlier = change }
      if now + LEASE_TIME < pruneAt then
        pruneAt = now + LEASE_TIME
      end
    end
    local changed
    if change ~= state.change or isPruned or isWanted ~= state.isWanted then
      changed = { value = state.value, isWanted = isWanted, used = used, pruneAt = pruneAt, change = change }
    end
    return answer(changed, now, retry, used, own)
  end

  return { count = count, capacity = capacity, step = step, isState = isPlaces, encode = encodePlaces, size = -1 }
end
