-- Advances the meter over windows of `span`. Kind 3 is aligned.
if now >= stamp then
  stamp, used = now + span, 0
  if kind == 3 then stamp = stamp - math.fmod(now, span) end
end
in_use, horizon = used, stamp
