-- A log is a list of chunks of 15 entries. Its last element, the tail, is a header and the unfinished chunk,
-- so most admissions read one element and write one. Positions count entries from the start of the list.
-- Chunks of 15 fill Redis's 8 KB list nodes without spilling into the allocator's next size.
--
--   entry    time, running total modulo 2^24                                                  10 bytes
--   header   oldest time, newest time, total before the oldest entry, costs in the log,
--            position of the oldest entry, position after the newest, generation, lock-out    35 bytes

-- The first position from `low` on whose entry is later than `after` and brings the total since `base` to `needed`.
-- Returns it (or `stop`), its entry's time, and the total before it. Strides double, as it is usually near `low`.
local function search_log(key, tail, low, stop, base, after, needed)
  local high, stride, found, before, start = stop, 0, 0, base, low
  local chunk, chunk_start, offset = tail, stop - stop % 15, 36
  while low < high do
    local probe = low + stride
    if probe + stride >= high then probe = low + (high - low - (high - low) % 2) / 2 end
    if probe < chunk_start or probe >= chunk_start + 15 then
      chunk_start = probe - probe % 15
      if chunk_start + 15 > stop then
        chunk, offset = tail, 36
      else
        chunk, offset = redis.call('LINDEX', key, chunk_start == 0 and '0' or chunk_start / 15), 1
      end
    end
    local time, total = struct.unpack('<I7I3', chunk, offset + (probe - chunk_start) * 10)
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
  if #tail == 35 + stop % 15 * 10 and first <= stop and newest < 2 ^ 53 and locked_until < 2 ^ 53 then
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
  local passed = first - first % 15
  if used == 0 then
    if tail then redis.call('UNLINK', key) end
    tail, oldest, first, stop, passed = nil, time, 0, 0, 0
  end

  used, stop = used + cost, stop + 1
  local grown = struct.pack('<I7I7I3I3I3I3I2I7c0I7I3', oldest, time, base, used, first - passed, stop - passed,
    generation, 0, tail and string.sub(tail, 36) or '', time, (base + used) % 2 ^ 24)
  if not tail then
    redis.call('RPUSH', key, grown)
  elseif stop % 15 > 0 then
    redis.call('LSET', key, '-1', grown)
  else
    redis.call('LSET', key, '-1', string.sub(grown, 36))
    redis.call('RPUSH', key, string.sub(grown, 1, 35))
  end
  if passed > 0 then redis.call('LTRIM', key, passed == 15 and '1' or passed / 15, '-1') end
end
