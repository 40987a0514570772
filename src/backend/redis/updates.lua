-- Makes changes that were decided on a host: see `Update` in update.rs.

-- Returns how many of a log's entries it has moved, or nil and what to reply instead.
local function update(index, request, offset, now, least_life, micros)
  -- include request.lua
  -- for each algorithm
    -- include load.lua
    local moved = 0
    if action == REFUND then
      local charged_stamp, charged_generation, whole, was_debt = struct.unpack('<dddd', request, details)
      if stored and (charged_generation == generation or charged_generation == ANY_GENERATION) then
        -- phase refund
        if new_meter then redis.call('SET', key, new_meter, 'KEEPTTL') end
      end
      return moved
    end
    -- phase advance

    local date, charged, new_lock = now, nil, nil
    if action == CHARGE or action == CREDIT then
      local ceiling, debt_stamp, is_booking = struct.unpack('<ddd', request, details)
      local owed = action == CREDIT and -cost or math.max(math.min(cost, ceiling - used), 0)
      if owed ~= 0 then
        -- phase debt
      end
      must_set_expiry = charged ~= nil
    elseif action == LOCK_OUT then
      local lock_ends_at = struct.unpack('<d', request, details)
      if lock_ends_at > now then new_lock = math.max(locked_until, lock_ends_at) end
    elseif action == HOLD then
      local hold_ends_at = struct.unpack('<d', request, details)
      -- phase hold
    end
    -- include apply.lua
    -- include expire.lua
    -- phase after debt
    return moved
  -- end for each
end

-- A numbered update is made only if its number is above the sender's watermark, which a side key holds. So it counts
-- once, and never after a later one. One without a number has no watermark.
local at, moved = 1, 0
while at < #updates do
  local operation, index, bytes, watermark, subject, number, life, start = struct.unpack('<BBBI2I2dd', updates, at)
  if number == 0 or number > (tonumber(redis.call('GET', KEYS[watermark])) or 0) then
    if number > 0 and moved > MOST_MOVED then return SEND_AGAIN end
    if operation == CANCEL then
      redis.call('SET', KEYS[subject], '1', 'PX', life)
    elseif operation ~= FENCE then
      local entries, instead = update(index, updates, start, now, least_life, micros)
      if not entries then return instead end
      moved = moved + entries
    end
    if number > 0 then redis.call('SET', KEYS[watermark], number, 'PX', life) end
  end
  at = start + bytes
end
