-- Writes the header if it has changed. It sets the expiry itself, as it may be all that a call writes.
local new_header = (used > 0 or locked_until > now) and struct.pack(SLOTS_FORMAT, used, locked_until) or nil
if new_header ~= header then
  if new_header then
    redis.call('ZADD', key, '-1', new_header)
    local needed_for = (math.max(last_end, locked_until) - now) / 1000 + 1000
    redis.call('PEXPIRE', key, math.floor(math.max(needed_for, least_life)))
  end
  if header then redis.call('ZREM', key, header) end
  header, must_set_expiry = new_header, false
end
