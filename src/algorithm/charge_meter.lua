-- Adds `charged` to a meter, counting from `date`. Mirrors `Rule::charge`.
-- Reads: kind, now, date, charged, span, tokens.  Sets: stamp, used, carry, period, generation, horizon.
used = used + charged
if kind == BUCKET then
  horizon = stamp + used * span / tokens
  -- A booking depends on every charge before it, so none of those may be refunded.
  if date > now then generation = (generation + 1) % GENERATIONS end
elseif kind == TALLY then
  local count = math.max(used - carry, -METER_CEILING)
  used, carry, period = math.max(count, 0), math.max(-count, 0), TALLY_OPEN
elseif date > now and date >= stamp then
  stamp, used, carry = stamp + span, charged, BOOKED_AHEAD
  horizon = stamp
end
