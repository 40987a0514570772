-- Advances a bucket by `tokens` every `span`.
-- Reads: now, limit, span, tokens.  Sets: stamp, used, carry, period, in_use, horizon.
local elapsed = 0
if now > stamp then elapsed, stamp = now - stamp, now end

if used <= limit and period == span and elapsed * tokens + carry < span then
  carry = elapsed * tokens + carry
elseif used > 0 then
  -- include exact.lua
  -- Each estimate settles the clear cases, and keeps the exact quotient after it within its range.
  if used > limit and TEN_YEARS * tokens / span < used + 1 then
    used = math.max(math.min(used, (divide_product(TEN_YEARS, tokens, 0, span))), limit)
  end
  local refilled = used
  if elapsed * tokens / span <= used + 1 then
    if period ~= span then carry = divide_product(carry, span, 0, period) end
    refilled, carry = divide_product(elapsed, tokens, carry, span)
  end
  used = used - refilled
end
if used <= 0 then used, carry = 0, 0 end
in_use, horizon, period = used, stamp + used * span / tokens, span
