-- Slots are a sorted set of holds, each scored by its end. Its first member, scored below zero, is a header.
--
--   hold     holder, slots             9 bytes
--   header   slots held, lock-out     10 bytes

-- section handles
kind == SLOTS

-- section fetch
'ZRANGE', key, '0', '1', 'WITHSCORES'

-- section state
last_end, used, 0, 0

-- section load
local hold_time, holder, last_end = parameter_1, parameter_2, 0
-- Some servers give a script its scores as strings, and some as numbers.
local header, header_score, first_end = stored[1], tonumber(stored[2] or 0), stored[4] and tonumber(stored[4])
is_ours = not header or #header == 10 and header_score == -1
if header and is_ours then used, locked_until = struct.unpack(SLOTS_FORMAT, header) end

-- section advance
if used > 0 and first_end then
  last_end = tonumber(redis.call('ZRANGE', key, '-1', '-1', 'WITHSCORES')[2])
  if last_end <= now then
    redis.call('UNLINK', key)
    last_end, used, header = 0, 0, nil
  elseif first_end <= now then
    local ended = redis.call('ZRANGEBYSCORE', key, '0', now, 'LIMIT', '0', MOST_HOLDS_DROPPED)
    for _, hold in ipairs(ended) do used = used - struct.unpack('<I3', hold, 7) end
    redis.call('ZREM', key, unpack(ended))
  end
  -- include slots/header.lua
end
in_use, horizon = used, last_end

-- section extend
if redis.call('ZSCORE', key, struct.pack('<I6I3', holder, cost)) then charged = cost end

-- section charge
-- The side key exists if this call's host has given up waiting for it. Nobody would release its hold.
if side_key == 0 or not redis.call('GET', KEYS[side_key]) then
  local hold_ends_at = now + hold_time
  -- include slots/hold.lua
end

-- section hold
-- include slots/hold.lua

-- section lock
-- include slots/header.lua
