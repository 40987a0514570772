-- The quotient and remainder of (a * b + extra) / divisor, exact although Lua has only doubles.
-- The quotient and the divisor must be below 2^50. Lua's % is exact for whole numbers below 2^53.
local function divide_product(a, b, extra, divisor)
  local total = a * b + extra
  if total < 2 ^ 53 then
    local remainder = total % divisor
    return (total - remainder) / divisor, remainder
  end

  -- Dekker's product: the rounded result and what the rounding lost.
  local function multiply(x, y)
    local x_split, y_split = x * (2 ^ 27 + 1), y * (2 ^ 27 + 1)
    local x_high, y_high = x_split - (x_split - x), y_split - (y_split - y)
    local x_low, y_low, rounded = x - x_high, y - y_high, x * y
    return rounded, x_high * y_high - rounded + x_high * y_low + x_low * y_high + x_low * y_low
  end

  local quotient = math.floor(total / divisor)
  local whole, whole_lost = multiply(a, b)
  local taken, taken_lost = multiply(quotient, divisor)
  local remainder = (whole - taken) + (whole_lost - taken_lost) + extra
  if remainder < 0 then return quotient - 1, remainder + divisor end
  if remainder >= divisor then return quotient + 1, remainder - divisor end
  return quotient, remainder
end
