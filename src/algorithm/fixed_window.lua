-- Advances a fixed window, a tally or a calendar period. A calendar's ends are `span`, `tokens` and `last_end`.
-- Reads: kind, now, limit, span, tokens, last_end.  Sets: stamp, used, carry, period, in_use, horizon.
if now >= stamp then
  stamp, used, carry, period = now + span, 0, 0, 0
  if kind == ALIGNED_WINDOW then
    stamp = stamp - math.fmod(now, span)
  elseif kind == CALENDAR then
    stamp = now < span and span or now < tokens and tokens or now < last_end and last_end or now + last_end - tokens
  end
end
in_use, horizon = used, stamp
if carry > 0 then
  if kind == TALLY then
    in_use = used - carry
  elseif carry == BOOKED_AHEAD and now + span < stamp then
    in_use = used + limit
  end
end
