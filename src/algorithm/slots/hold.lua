-- Makes the holder's hold end at `hold_ends_at`: adds, moves or removes it. Doing so again changes nothing.
local hold = struct.pack('<I6I3', holder, cost)
if hold_ends_at > now then
  if redis.call('ZADD', key, hold_ends_at, hold) == 1 then
    used = used + cost
  elseif hold_ends_at > last_end then
    must_set_expiry = true
  end
  last_end = math.max(last_end, hold_ends_at)
elseif used > 0 and redis.call('ZREM', key, hold) == 1 then
  used = used - cost
end
horizon = last_end
-- include slots/header.lua
