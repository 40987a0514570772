-- Writes one entry of the list of denials; mod.rs is the caller.
-- KEYS[1] is a hash of the entries, and KEYS[2] a sorted set of their ranks. Both go by a digest of the identity.

local entries, ranks = KEYS[1], KEYS[2]
local id, entry, rank = redis.sha1hex(ARGV[1]), ARGV[2], ARGV[3]
local life, capacity, ended_before, lockout_rank = ARGV[4], tonumber(ARGV[5]), ARGV[6], ARGV[7]

local function drop(ids)
  if #ids == 0 then return end
  redis.call('HDEL', entries, unpack(ids))
  redis.call('ZREM', ranks, unpack(ids))
end

local function keep(key)
  if redis.call('PTTL', key) < tonumber(life) then redis.call('PEXPIRE', key, life) end
end

-- Redis may have evicted one key of the two.
if redis.call('HLEN', entries) ~= redis.call('ZCARD', ranks) then redis.call('UNLINK', entries, ranks) end

-- A few at a time, which is more than a call adds, so that no call takes long.
drop(redis.call('ZRANGEBYSCORE', ranks, '0', ended_before, 'LIMIT', '0', '16'))
drop(redis.call('ZRANGEBYSCORE', ranks, lockout_rank, string.format('%.0f', lockout_rank + ended_before), 'LIMIT', '0', '16'))

redis.call('ZADD', ranks, rank, id)
keep(ranks)
redis.call('HSET', entries, id, entry)
keep(entries)
if redis.call('ZCARD', ranks) > capacity then drop(redis.call('ZRANGE', ranks, '0', '0')) end
return 1
