-- Slots are a sorted set of holds, each scored by its end. Its first member, scored below zero, is a header.
--
--   hold     holder, slots             9 bytes
--   header   slots held, lock-out     10 bytes
--
-- Drops the holds that have ended. `stored` is the first two members, with their scores.
-- Reads: key, stored, now.  Sets: stamp, used, locked_until, in_use, horizon, header, is_ours.
header = stored[1]
is_ours = not header or #header == 10 and stored[2] == '-1'
if header and is_ours then used, locked_until = struct.unpack(SLOTS_FORMAT, header) end
if used > 0 and stored[4] then
  stamp = redis.call('ZRANGE', key, '-1', '-1', 'WITHSCORES')[2] + 0
  if stamp <= now then
    redis.call('UNLINK', key)
    stamp, used, header = 0, 0, nil
  elseif stored[4] + 0 <= now then
    local ended = redis.call('ZRANGEBYSCORE', key, '0', now, 'LIMIT', '0', MOST_HOLDS_DROPPED)
    for _, hold in ipairs(ended) do used = used - struct.unpack('<I3', hold, 7) end
    redis.call('ZREM', key, unpack(ended))
  end
  -- include slots/save.lua
end
in_use, horizon = used, stamp
