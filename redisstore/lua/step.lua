-- answerCode gives an entry an answer that has no verdict.
local function answerCode(e, code)
  answers[e] = code
  answers[e + ANSWER_REMAINING] = 0
  answers[e + ANSWER_REFILL] = 0
  answers[e + ANSWER_DETAIL] = 0
  answers[e + ANSWER_EXPIRY] = 0
end

-- step decides a cost on the loaded state of an entry, and fills in the entry's answer. An
-- entry may be stepped several times, and the last answer stands.
--
-- answers[e] is then 0 if the cost fits, the wait if it is positive, or else a code from
-- prelude.lua. least is the usage that the node knows the key to have. If Redis has less, it
-- has lost some: the code is BEHIND, nothing is recorded, and the node restores the usage
-- before it asks again.
local function step(e, mode, cost, least)
  local k = entries[e + ENTRY_KEY]
  local state = states[k]
  if state == nil then
    return answerCode(e, FOREIGN)
  end
  local limit = limits[entries[e + ENTRY_LIMIT]]
  local keepsRate = false
  if cost == OBSERVE and mode == PEEK then
    keepsRate = true
    cost = 0
  end
  local isAboutHeldPlaces = mode == RELEASE or mode == RENEW
  if cost == 0 or (limit.count == 0 and not isAboutHeldPlaces) then -- Neither records anything.
    mode = PEEK
  end

  local changed, expiry, now, retry, remaining, refill, detail = limit.step(state, clock, cost, mode, least, keepsRate, k)
  if changed then
    states[k] = changed
    expiries[k] = expiry
  end
  if retry > 0 then -- If Redis's clock has stepped back, the wait includes its return to now.
    retry = retry + now - clock
  end
  answers[e] = retry
  answers[e + ANSWER_REMAINING] = remaining
  answers[e + ANSWER_REFILL] = refill
  answers[e + ANSWER_DETAIL] = detail
  answers[e + ANSWER_EXPIRY] = expiry
end
