-- Appends an admission at `time`, and drops the chunks that `first` has passed.
local open, passed = '', first - first % 15
if used > 0 then
  open = string.sub(stored, 36)
else
  if stored then redis.call('UNLINK', key) end
  oldest, first, stop, passed = time, 0, 0, 0
end

local tail = struct.pack('<I7I7I3I3I3I3I2I7', oldest, time, base, used + cost, first - passed, stop + 1 - passed,
  generation, 0) .. open .. struct.pack('<I7I3', time, (base + used + cost) % 2 ^ 24)
if used == 0 then
  redis.call('RPUSH', key, tail)
elseif stop % 15 < 14 then
  redis.call('LSET', key, '-1', tail)
else
  redis.call('LSET', key, '-1', string.sub(tail, 36))
  redis.call('RPUSH', key, string.sub(tail, 1, 35))
end
if passed > 0 then redis.call('LTRIM', key, passed == 15 and '1' or passed / 15, '-1') end
