-- A meter is a string: stamp, used, carry, period and generation (28 bytes), then a lock-out's end if it has one.

-- Its fields, or nothing if this is not a meter.
local function read_meter(stored)
  if #stored ~= 28 and #stored ~= 35 then return end
  local stamp, used, carry, period, generation = struct.unpack('<I7I5I7I7I2', stored)
  local locked_until = #stored == 35 and struct.unpack('<I7', stored, 29) or 0
  if stamp < 2 ^ 53 and carry < 2 ^ 50 and period < 2 ^ 50 and locked_until < 2 ^ 53 then
    return stamp, used, carry, period, generation, locked_until
  end
end
