-- A tally. Mirrors tally.rs. `used` is the count above zero.

-- section handles
kind == TALLY

-- section fetch
'GET', key

-- section state
ends_at, used, below_zero, opened

-- section load
-- include meter/load.lua
local length, ends_at, below_zero, opened = parameter_1, time_field, third_field, fourth_field

-- section advance
if now >= ends_at then ends_at, used, below_zero, opened = now + length, 0, 0, 0 end
in_use, horizon = used - below_zero, ends_at

-- section charge
local count = math.max(used - below_zero + charged, -METER_CEILING)
used, below_zero, opened = math.max(count, 0), math.max(-count, 0), 1
-- include meter/pack.lua

-- section lock
-- include meter/lock.lua
new_meter = locked

-- section refund
if ends_at == charged_stamp and opened == 1 then
  local count = math.max(used - below_zero - cost, -METER_CEILING)
  used, below_zero = math.max(count, 0), math.max(-count, 0)
end
-- include meter/pack.lua

-- section debt
if debt_stamp > now then
  charged = owed
  if opened == 0 then ends_at, horizon = debt_stamp, debt_stamp end
end
