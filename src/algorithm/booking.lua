-- Finds when a cost that has no room now will fit. Mirrors `Request::booking`.
-- Reads: kind, now, limit, cost, span, tokens, stamp, used, carry, ceiling, patience.  Sets: fits, date.
if used + cost <= ceiling then
  local moment
  if kind == LOG then
    moment = carry
  elseif kind == BUCKET then
    -- include exact.lua
    moment = stamp + divide_product(used + cost - limit - 1, span, span - carry + tokens - 1, tokens)
  else
    moment = used + cost <= limit and stamp - span or stamp
  end
  if moment - now <= patience then fits, date = true, moment end
end
