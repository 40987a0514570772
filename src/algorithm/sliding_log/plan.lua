-- Passes over the entries that are older than `span`, and leaves in `carry` when `cost` will fit.
local room = limit - cost
if used == 0 or stamp + span <= now then
  stamp, used = 0, 0
elseif oldest + span <= now or used > room then
  -- include sliding_log/search.lua
  if oldest + span <= now then
    local total
    first, oldest, total = search_log(key, stored, first, stop, base, now - span, 0)
    base, used = total, used - (total - base) % 2 ^ 24
  end
  if used == room + 1 then
    carry = oldest + span
  elseif used > room and room >= 0 then
    carry = select(2, search_log(key, stored, first, stop, base, -1, used - room)) + span
  end
end
in_use, horizon = used, stamp + span
