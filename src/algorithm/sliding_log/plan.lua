-- Passes over the entries that are older than `span`, and leaves in `carry` when `cost` will fit.
-- Reads: key, stored, action, now, limit, cost, span, stop.
-- Sets: oldest, stamp, base, used, first, carry, period, in_use, horizon.
if used == 0 or stamp + span <= now then
  base, stamp, used = (base + used) % TOTALS, 0, 0
elseif oldest + span <= now then
  -- Usually the first live entry is in the same chunk, where a walk costs less than a search.
  local cutoff, start, total = now - span, first - first % CHUNK, base
  local chunk, at = stored, HEADER_BYTES + 1 + (first - start) * ENTRY_BYTES
  if start + CHUNK <= stop then
    chunk, at = redis.call('LINDEX', key, start == 0 and '0' or start / CHUNK), at - HEADER_BYTES
  end
  local passed = struct.unpack('<I3', chunk, at + 7)
  repeat
    first, at, total = first + 1, at + ENTRY_BYTES, passed
    if first == start + CHUNK then
      -- include sliding_log/search.lua
      first, oldest, total = search_log(key, stored, first, stop, total, cutoff, 0)
    else
      oldest, passed = struct.unpack('<I7I3', chunk, at)
    end
  until oldest > cutoff
  base, used = total, used - (total - base) % TOTALS
end
local room = limit - (action == FORCE and 2 * cost or cost)
if used == room + 1 and room >= 0 then
  carry = oldest + span
elseif used > room and room >= 0 then
  -- include sliding_log/search.lua
  carry = select(2, search_log(key, stored, first, stop, base, -1, used - room)) + span
end
in_use, horizon, period = used, stamp + span, (base + used) % TOTALS
