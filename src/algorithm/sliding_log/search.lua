-- The first position from `low` on whose entry is later than `after` and brings the total since `base` to `needed`.
-- Returns it (or `stop`), its entry's time, and the total before it. Strides double, as it is usually near `low`.
local function search_log(key, tail, low, stop, base, after, needed)
  local high, stride, found, before, start = stop, 0, 0, base, low
  local chunk, chunk_start, offset = tail, stop - stop % CHUNK, HEADER_BYTES + 1
  while low < high do
    local probe = low + stride
    if probe + stride >= high then probe = low + (high - low - (high - low) % 2) / 2 end
    if probe < chunk_start or probe >= chunk_start + CHUNK then
      chunk_start = probe - probe % CHUNK
      if chunk_start + CHUNK > stop then
        chunk, offset = tail, HEADER_BYTES + 1
      else
        chunk, offset = redis.call('LINDEX', key, chunk_start == 0 and '0' or chunk_start / CHUNK), 1
      end
    end
    local time, total = struct.unpack('<I7I3', chunk, offset + (probe - chunk_start) * ENTRY_BYTES)
    if time > after and (total - base) % TOTALS >= needed then
      high, found = probe, time
    else
      low, before, stride = probe + 1, total, probe == start and 0 or stride * 2 + 1
    end
  end
  return low, found, before
end
