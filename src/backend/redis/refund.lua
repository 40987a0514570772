-- Gives back one charge, unless its state has been reset since. Kinds are numbered as in decide.lua.

local key = KEYS[1]
local kind, span, cost, charged_stamp, charged_generation = struct.unpack('<Bdddd', ARGV[1])
local stored = kind == 1 and redis.pcall('LINDEX', key, -1) or kind > 1 and redis.pcall('GET', key)
if type(stored) ~= 'string' then return 0 end
local locked_until, is_ours, generation, stamp, used = 0, false

if kind == 1 then
  local oldest, base, first, stop
  -- include sliding_log/header.lua
  -- include sliding_log/refund.lua
  if is_ours and generation == charged_generation then
    refund_log(key, stored, charged_stamp, cost, base, used, first, stop)
  end
  return 0
end

local carry, period
-- include meter.lua
if not is_ours or generation ~= charged_generation then return 0 end
if kind == 5 and used <= cost then
  used, carry = 0, 0
elseif kind == 5 or stamp == charged_stamp then
  used = math.max(used - cost, 0)
elseif kind == 2 and stamp == charged_stamp + span then
  carry = math.max(carry - cost, 0)
else
  return 0
end
redis.call('SET', key, struct.pack('<I7I5I7I7', stamp, used, carry, period) .. string.sub(stored, 27), 'KEEPTTL')
return 0
