-- A sliding counter. Mirrors sliding_counter.rs. `used` is the current window's costs.

-- section handles
kind == COUNTER

-- section fetch
'GET', key

-- section state
starts_at, used, previous, 0

-- section load
-- include meter/load.lua
local window, starts_at, previous = parameter_1, time_field, third_field

-- section advance
if now >= starts_at + window then
  previous = now < starts_at + 2 * window and used or 0
  starts_at, used = now - now % window, 0
end
in_use, horizon = used, starts_at + 2 * window
if previous > 0 then
  -- include exact.lua
  in_use = used + divide_product(previous, now > starts_at and starts_at + window - now or window, 0, window)
end

-- section charge
used = used + charged
-- include meter/pack.lua

-- section lock
-- include meter/lock.lua
new_meter = locked

-- section refund
if starts_at == charged_stamp then
  used = math.max(used - cost, 0)
elseif starts_at == charged_stamp + window then
  previous = math.max(previous - cost, 0)
end
-- include meter/pack.lua

-- section debt
if debt_stamp >= starts_at then
  charged = owed
elseif debt_stamp + window == starts_at then
  charged, previous = 0, math.min(previous + owed, ceiling)
end
