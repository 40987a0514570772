-- Writes the header if it has changed.
-- Reads: key, now, least_life, stamp, used, locked_until.  Sets: header.
local new_header = (used > 0 or locked_until > now) and struct.pack(SLOTS_FORMAT, used, locked_until) or nil
if new_header ~= header then
  if new_header then
    redis.call('ZADD', key, '-1', new_header)
    redis.call('PEXPIRE', key, math.floor(math.max((math.max(stamp, locked_until) - now) / 1000 + 1000, least_life)))
  end
  if header then redis.call('ZREM', key, header) end
  header = new_header
end
