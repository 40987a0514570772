local function advance_counter(now, window, stamp, used, carry)
  if now >= stamp + window then
    carry = now < stamp + 2 * window and used or 0
    stamp, used = now - math.fmod(now, window), 0
  end
  local in_use = used
  if carry > 0 then
    in_use = used + divide_product(carry, now > stamp and stamp + window - now or window, 0, window)
  end
  return in_use, stamp + 2 * window, stamp, used, carry, 0
end
