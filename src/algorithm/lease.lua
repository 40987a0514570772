-- Adds to an admission a slice that its host may spend for `lease`.
-- Reads: keys, kind, now, limit, cost, span, tokens, in_use, least_life, slice, lease, held_index.
-- Sets: charged, date, used.
local taken, held = in_use + cost, nil
if kind == BUCKET then
  -- Tokens that are still held must not refill. So the bucket is kept short of all that hosts may hold, and of
  -- what a lease's time refills besides. A key beside it adds up the slices, in an older and a newer batch.
  held = redis.call('GET', keys[held_index])
  held = held and { struct.unpack('<dddd', held) } or { 0, 0, 0, 0 }
  for _ = 1, 2 do
    if held[2] <= now then held = { held[3], held[4], 0, 0 } end
  end
  taken = math.max(taken, held[1] + held[3] + math.ceil(lease * tokens / span) + 1)
end
slice = math.min(slice, math.floor((limit - taken) / SLICES_IN_THE_REST))
if slice > 0 then
  charged = cost + slice
  if kind == LOG then
    date = now + lease
  elseif held then
    used = taken - cost
    local batch = held[1] == 0 and 1 or 3
    held[batch], held[batch + 1] = held[batch] + slice, math.max(held[batch + 1], now + lease)
    local life = math.max(math.ceil((math.max(held[2], held[4]) - now) / 1000) + 1000, least_life)
    redis.call('SET', keys[held_index], struct.pack('<dddd', unpack(held, 1, 4)), 'PX', life)
  end
end
