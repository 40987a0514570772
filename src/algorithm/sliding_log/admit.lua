-- The commonest call, made of the log's own sections: one request to be admitted now, and no updates. It replies with
-- the tail that it wrote. If the key is full, locked out or anything but plain, it writes nothing and goes on.
local redis, struct = redis, struct
local key, limit, charged, parameter_1, life = KEYS[1], struct.unpack('<ddds', requests, LIMIT_AT + 1)
local stored = redis.pcall(FETCH)
local used, oldest, locked_until, generation, is_ours = 0, 0, 0, micros % GENERATIONS, true
-- phase load
if is_ours and locked_until == 0 and newest <= now then
  -- phase slide
  if used + charged <= limit then
    local previous_newest = newest
    newest = now
    -- phase append
    if now - previous_newest > now % HALF_SECOND or least_life > 0 then redis.call('PEXPIRE', key, life) end
    return tail
  end
end
