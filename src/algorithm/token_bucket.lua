local function advance_bucket(now, capacity, period, tokens, cost, stamp, used, carry, carry_period)
  local ten_years, elapsed = 315576000e6, 0
  if now > stamp then elapsed, stamp = now - stamp, now end

  -- Each estimate settles the clear cases, and keeps the exact quotient after it within its range.
  if used > capacity and ten_years * tokens / period < used + 1 then
    used = math.max(math.min(used, (divide_product(ten_years, tokens, 0, period))), capacity)
  end
  if used == 0 or elapsed * tokens / period > used + 1 then
    used, carry = 0, 0
  else
    if carry_period ~= period then carry = divide_product(carry, period, 0, carry_period) end
    local refilled
    refilled, carry = divide_product(elapsed, tokens, carry, period)
    used = used - refilled
    if used <= 0 then used, carry = 0, 0 end
  end

  local to_fill = (used + cost) * period / tokens
  return used, stamp + (to_fill - to_fill % 1), stamp, used, carry, period
end
