-- A meter is a string: stamp, used, carry, period and generation (28 bytes), then a lock-out's end if it has one.
-- Reads the one in `stored`.
if #stored == 28 or #stored == 35 then
  stamp, used, carry, period, generation = struct.unpack('<I7I5I7I7I2', stored)
  if #stored == 35 then locked_until = struct.unpack('<I7', stored, 29) end
  is_ours = stamp < 2 ^ 53 and carry < 2 ^ 50 and period < 2 ^ 50 and locked_until < 2 ^ 53
end
