-- The commonest call, made of the log's own sections: one request to be admitted now, and no updates. It replies with
-- the tail that it wrote. If the key is full, locked out or anything but plain, it writes nothing and goes on.
local key, limit, cost, _, parameter_1, life = keys[1], struct.unpack('<dddds', requests, offset + ITEM_FLAG_BYTES)
local stored = redis.pcall(FETCH)
local used, generation, locked_until, is_ours, oldest = 0, micros % GENERATIONS, 0, true, 0
-- phase load
if is_ours and locked_until == 0 and newest <= now then
  local must_set_expiry = least_life > 0 or now - newest > now % HALF_SECOND
  -- phase slide
  if used + cost <= limit then
    local was_used, charged = used > 0, cost
    newest = now
    -- phase append
    if must_set_expiry or not was_used then redis.call('PEXPIRE', key, life) end
    return tail
  end
end
