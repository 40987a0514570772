-- A fixed window or a calendar's period. Mirrors fixed_window.rs; backend/redis/source.rs explains the sections.

-- section handles
kind == ALIGNED_WINDOW or kind == UNALIGNED_WINDOW or kind == CALENDAR

-- section fetch
'GET', key

-- section state
ends_at, used, booked, 0

-- section load
-- include meter/load.lua
local length, ends_at, booked = parameter_1, time_field, third_field

-- section advance
if now >= ends_at then
  ends_at, used, booked = now + length, 0, 0
  if kind == ALIGNED_WINDOW then
    ends_at = ends_at - now % length
  elseif kind == CALENDAR then
    local first_end, second_end, third_end = parameter_1, parameter_2, parameter_3
    ends_at = now < first_end and first_end or now < second_end and second_end or now < third_end and third_end
      or now + third_end - second_end
  end
end
in_use, horizon = used, ends_at
if booked == 1 and now + length < ends_at then in_use = used + limit end

-- section book
room_at = used + cost <= limit and ends_at - length or ends_at

-- section charge
used = used + charged
if date > now and date >= ends_at then
  ends_at, used, booked = ends_at + length, charged, 1
  horizon = ends_at
end
-- include meter/pack.lua

-- section lock
-- include meter/lock.lua
new_meter = locked

-- section refund
-- A debt went into whichever unaligned window was open, and its host has yet to hear which that is.
local follows_debt = kind == UNALIGNED_WINDOW and charged_generation == ANY_GENERATION and charged_stamp > now
if ends_at == charged_stamp or follows_debt then used = math.max(used - cost, 0) end
-- include meter/pack.lua

-- section debt
if debt_stamp > now then
  charged = owed
  if is_booking == 1 and debt_stamp > ends_at then
    ends_at, used, booked = debt_stamp, 0, 1
  elseif kind == UNALIGNED_WINDOW and used == 0 then
    ends_at = debt_stamp
  end
  horizon = ends_at
end
