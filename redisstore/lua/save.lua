-- This file writes each state that has changed, once for all of the script's requests.

for k = 1, wholeKeys do
  local expiry = expiries[k]
  if expiry then
    local state = states[k]
    local value = stored[k]
    if limitOf[k].encode then -- Its size varies, and so does the time for which it must be kept.
      call('PSETEX', KEYS[k], digits((expiry - clock) / 1000 + extraMillis), limitOf[k].encode(state))
    elseif value and expiry <= read('<d', value, #value - KEPT_BYTES + 1) then
      -- The key lives long enough, so its TTL and the time after the state can stay.
      if #state + KEPT_BYTES > #value then -- The state has grown over that time.
        state = state .. string.sub(value, -KEPT_BYTES)
      end
      call('SETRANGE', KEYS[k], '0', state)
    else
      local keptUntil, ttl = lifetime(limitOf[k].period, expiry)
      call('PSETEX', KEYS[k], ttl, state .. pack('<d', keptUntil))
    end
  end
end

for k = wholeKeys + 1, #KEYS do
  local log = states[k]
  if log and log[UNSAVED] then
    limitOf[k].save(log)
  end
end
