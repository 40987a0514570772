-- Like every meter's `advance`, returns what is in use, the horizon once `cost` is charged, and the state.
local function advance_fixed(now, window, aligned, stamp, used)
  if now >= stamp then
    stamp, used = now + window, 0
    if aligned then stamp = stamp - math.fmod(now, window) end
  end
  return used, stamp, stamp, used, 0, 0
end
