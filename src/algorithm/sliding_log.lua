-- A log is a list of chunks of 16 entries. Its last element, the tail, is a header and the unfinished chunk,
-- so most admissions read one element and write one. Positions count entries from the start of the list.
--
--   entry    time, running total modulo 2^24                                                  10 bytes
--   header   oldest time, newest time, total before the oldest entry, costs in the log,
--            position of the oldest entry, position after the newest, generation, lock-out    35 bytes

-- The first position from `low` on whose entry is later than `after` and brings the total since `base` to `needed`.
-- Returns it (or `stop`), its entry's time, and the total before it. Strides double, as it is usually near `low`.
local function search_log(key, tail, low, stop, base, after, needed)
  local high, stride, found, before = stop, 0, 0, base
  local start, tail_position, chunk, loaded = low, stop - stop % 16
  while low < high do
    local half = (high - low - (high - low) % 2) / 2
    local probe = low + (stride < half and stride or half)
    local time, total
    if probe >= tail_position then
      time, total = struct.unpack('<I7I3', tail, 36 + probe % 16 * 10)
    else
      local index = (probe - probe % 16) / 16
      if index ~= loaded then chunk, loaded = redis.call('LINDEX', key, index == 0 and '0' or index), index end
      time, total = struct.unpack('<I7I3', chunk, 1 + probe % 16 * 10)
    end
    if time > after and (total - base) % 2 ^ 24 >= needed then
      high, found = probe, time
    else
      low, before, stride = probe + 1, total, probe == start and 0 or stride * 2 + 1
    end
  end
  return low, found, before
end

-- The header's fields, or nothing if this is not a tail.
local function read_tail(tail)
  if #tail < 35 then return end
  local oldest, newest, base, used, first, stop, generation, locked_until = struct.unpack('<I7I7I3I3I3I3I2I7', tail)
  if #tail == 35 + stop % 16 * 10 and first <= stop and newest < 2 ^ 53 and locked_until < 2 ^ 53 then
    return oldest, newest, base, used, first, stop, generation, locked_until
  end
end

-- Passes over the expired entries. Returns the header as it then stands, and when use falls to `room`.
local function plan_log(key, tail, now, window, room, oldest, newest, base, used, first, stop)
  if used == 0 or newest + window <= now then return 0, 0, base, 0, stop, 0 end
  if oldest + window <= now then
    local total
    first, oldest, total = search_log(key, tail, first, stop, base, now - window, 0)
    base, used = total, used - (total - base) % 2 ^ 24
  end

  local fits_at = 0
  if used == room + 1 then
    fits_at = oldest + window
  elseif used > room and room >= 0 then
    fits_at = select(2, search_log(key, tail, first, stop, base, -1, used - room)) + window
  end
  return oldest, newest, base, used, first, fits_at
end

-- Appends an admission to a log whose expired entries `first` has passed over.
local function charge_log(key, tail, time, cost, oldest, base, used, first, stop, generation)
  local passed = first - first % 16
  if used == 0 then
    if tail then redis.call('UNLINK', key) end
    tail, oldest, first, stop, passed = nil, time, 0, 0, 0
  end

  used, stop = used + cost, stop + 1
  local header = struct.pack('<I7I7I3I3I3I3I2I7', oldest, time, base, used, first - passed, stop - passed, generation, 0)
  local entry = struct.pack('<I7I3', time, (base + used) % 2 ^ 24)
  if not tail then
    redis.call('RPUSH', key, header .. entry)
  elseif stop % 16 > 0 then
    redis.call('LSET', key, '-1', header .. string.sub(tail, 36) .. entry)
  else
    redis.call('LSET', key, '-1', string.sub(tail, 36) .. entry)
    redis.call('RPUSH', key, header)
  end
  if passed > 0 then redis.call('LTRIM', key, passed == 16 and '1' or passed / 16, '-1') end
end
