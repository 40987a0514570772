-- Appends an admission, and drops the chunks that `first` has passed.
-- Reads: key, stored, date, charged, base, generation, locked_until.  Sets: oldest, stamp, used, first, stop, period.
local open, passed = '', first - first % CHUNK
if date > stamp then stamp = date end
if used > 0 then
  open = string.sub(stored, HEADER_BYTES + 1)
else
  if stored then redis.call('UNLINK', key) end
  oldest, first, stop, passed = stamp, 0, 0, 0
end

used = used + charged
period = (base + used) % TOTALS
local tail = struct.pack(HEADER_FORMAT, oldest, stamp, base, used, first - passed, stop + 1 - passed, generation,
  locked_until) .. open .. struct.pack('<I7I3', stamp, period)
if used == charged then
  redis.call('RPUSH', key, tail)
elseif stop % CHUNK < CHUNK - 1 then
  redis.call('LSET', key, '-1', tail)
else
  redis.call('LSET', key, '-1', string.sub(tail, HEADER_BYTES + 1))
  redis.call('RPUSH', key, string.sub(tail, 1, HEADER_BYTES))
end
if passed > 0 then redis.call('LTRIM', key, passed == CHUNK and '1' or passed / CHUNK, '-1') end
