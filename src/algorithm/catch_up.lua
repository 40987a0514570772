-- Charges what a host's fallback admitted. For a log, `mark` is the admission's time; for a counter, its window's
-- start; for other windows, their end. A key beside this one counts how much of the host's debt has been paid,
-- so that sending a debt again charges nothing.
-- Reads: keys, request, details, kind, now, cost, span.  Sets: charged, date, stamp, used, carry, generation, horizon.
local ceiling, mark, is_booked, paid_index, debt_end, paid_life = struct.unpack('<dddddd', request, details)
local unpaid = math.min(cost, debt_end - (tonumber(redis.call('GET', keys[paid_index])) or 0), ceiling - used)
if unpaid > 0 then
  redis.call('SET', keys[paid_index], debt_end, 'PX', paid_life)
  if kind == LOG then
    if mark + span > now then charged, date = unpaid, mark end
  elseif kind == COUNTER and mark < stamp then
    if mark + span == stamp then charged, carry = 0, math.min(carry + unpaid, ceiling) end
  elseif kind == COUNTER or kind == BUCKET then
    charged = unpaid
    if is_booked == 1 then generation = (generation + 1) % GENERATIONS end
  elseif mark > now then
    charged = unpaid
    if is_booked == 1 and mark > stamp then
      stamp, used, carry = mark, 0, BOOKED_AHEAD
    elseif kind == UNALIGNED_WINDOW and used == 0 or kind == TALLY and period == 0 then
      stamp = mark
    end
    horizon = stamp
  end
end
