-- Changes only the lock-out's end, which is at the same place in a meter and in a log's header.
local before = stored or string.rep('\0', METER_BYTES - 2) .. struct.pack('<I2', generation)
local locked = string.sub(before, 1, METER_BYTES) .. struct.pack('<I7', locked_until) ..
  string.sub(before, HEADER_BYTES + 1)
