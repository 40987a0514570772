-- What ping() runs; probe.rs is the caller. ARGV[1] is the job:
--   mark    leaves a short-lived mark under every key
--   unmark  removes every key
--   try     runs each command that a decision may use, and removes every key
--   try+z   the same, with the commands for sorted sets
-- Replies with how many of the keys were there, or with the name and the error of the first command that fails.

local key, job = KEYS[1], ARGV[1]
local commands = {}
if job == 'mark' then
  for index, each in ipairs(KEYS) do commands[index] = {'SET', each, '', 'PX', '60000'} end
elseif job ~= 'unmark' then
  commands = {
    {'TIME'},
    {'SET', key, 'a', 'PX', '60000'}, {'GET', key}, {'PEXPIRE', key, '60000'}, {'PTTL', key}, {'UNLINK', key},
    {'RPUSH', key, 'a'}, {'LSET', key, '0', 'b'}, {'LINDEX', key, '0'}, {'LTRIM', key, '1', '0'},
  }
end
if job == 'try+z' then
  for _, command in ipairs({
    {'ZADD', key, '1', 'a'}, {'ZSCORE', key, 'a'}, {'ZRANGE', key, '0', '0'}, {'ZRANGEBYSCORE', key, '0', '1'},
    {'ZREM', key, 'a'},
  }) do commands[#commands + 1] = command end
end

local function failed(reply) return type(reply) == 'table' and reply.err end

-- A full server refuses only a script's first write, and never an UNLINK. This one changes nothing.
local trial = redis.pcall('SETRANGE', key, '0', '')
if failed(trial) then return {'SETRANGE', trial} end
-- Next, so that nothing is written that could not be removed.
local found = redis.pcall('UNLINK', unpack(KEYS))
if failed(found) then return {'UNLINK', found} end
for _, command in ipairs(commands) do
  local reply = redis.pcall(unpack(command))
  if failed(reply) then
    redis.pcall('UNLINK', unpack(KEYS))
    return {command[1], reply}
  end
end
return found
