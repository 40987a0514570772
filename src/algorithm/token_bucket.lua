-- Advances the meter by `tokens` every `span`.
local elapsed = 0
if now > stamp then elapsed, stamp = now - stamp, now end

if used <= limit and period == span and elapsed * tokens + carry < span then
  carry = elapsed * tokens + carry
elseif used > 0 then
  -- include exact.lua
  -- Each estimate settles the clear cases, and keeps the exact quotient after it within its range.
  local ten_years = 315576000e6
  if used > limit and ten_years * tokens / span < used + 1 then
    used = math.max(math.min(used, (divide_product(ten_years, tokens, 0, span))), limit)
  end
  local refilled = used
  if elapsed * tokens / span <= used + 1 then
    if period ~= span then carry = divide_product(carry, span, 0, period) end
    refilled, carry = divide_product(elapsed, tokens, carry, span)
  end
  used = used - refilled
end
if used <= 0 then used, carry = 0, 0 end
in_use, horizon, period = used, stamp + (used + cost) * span / tokens, span
