-- Gives back one charge, unless its state has been reset since. Kinds are numbered as in decide.lua.

local key = KEYS[1]
local kind, window, cost, charged_stamp, charged_generation = struct.unpack('<Bdddd', ARGV[1])

if kind == 1 then
  local tail = redis.pcall('LINDEX', key, -1)
  if type(tail) == 'string' and ({ read_tail(tail) })[7] == charged_generation then
    refund_log(key, tail, charged_stamp, cost)
  end
  return 0
end

local stored = redis.pcall('GET', key)
if type(stored) ~= 'string' then return 0 end
local stamp, used, carry, period, generation = read_meter(stored)
if generation ~= charged_generation then return 0 end

if kind == 5 and used <= cost then
  used, carry = 0, 0
elseif kind == 5 or stamp == charged_stamp then
  used = math.max(used - cost, 0)
elseif kind == 2 and stamp == charged_stamp + window then
  carry = math.max(carry - cost, 0)
else
  return 0
end
redis.call('SET', key, struct.pack('<I7I5I7I7', stamp, used, carry, period) .. string.sub(stored, 27), 'KEEPTTL')
return 0
