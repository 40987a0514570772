-- Advances a sliding counter.
-- Reads: now, span.  Sets: stamp, used, carry, in_use, horizon.
if now >= stamp + span then
  carry = now < stamp + 2 * span and used or 0
  stamp, used = now - math.fmod(now, span), 0
end
in_use, horizon = used, stamp + 2 * span
if carry > 0 then
  -- include exact.lua
  in_use = used + divide_product(carry, now > stamp and stamp + span - now or span, 0, span)
end
