-- A meter is a string: stamp, used, carry, period and generation, then a lock-out's end if it has had one.
-- Reads: stored.  Sets: stamp, used, carry, period, generation, locked_until, is_ours.
if #stored == METER_BYTES or #stored == HEADER_BYTES then
  stamp, used, carry, period, generation = struct.unpack(METER_FORMAT, stored)
  if #stored == HEADER_BYTES then locked_until = struct.unpack('<I7', stored, METER_BYTES + 1) end
  is_ours = stamp < 2 ^ 53 and carry < 2 ^ 50 and period < 2 ^ 50 and locked_until < 2 ^ 53
end
