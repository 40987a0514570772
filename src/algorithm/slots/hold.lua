-- Makes the hold of the holder `tokens` end at `ends_at`: adds, moves or removes it. Doing so again changes nothing.
-- Reads: key, now, least_life, cost, tokens, locked_until, ends_at.  Sets: stamp, used.
local hold = struct.pack('<I6I3', tokens, cost)
if ends_at > now then
  if redis.call('ZADD', key, ends_at, hold) == 1 then
    used = used + cost
  elseif ends_at > stamp then
    redis.call('PEXPIRE', key, math.floor(math.max((math.max(ends_at, locked_until) - now) / 1000 + 1000, least_life)))
  end
  stamp = math.max(stamp, ends_at)
elseif used > 0 and redis.call('ZREM', key, hold) == 1 then
  used = used - cost
end
