-- A meter is a string: the four fields of `State` and a generation, then a lock-out's end if it has had one.
-- Each algorithm gives the fields its own names.
local time_field, third_field, fourth_field = 0, 0, 0
if stored then
  is_ours = #stored == METER_BYTES or #stored == HEADER_BYTES
  if is_ours then
    time_field, used, third_field, fourth_field, generation = struct.unpack(METER_FORMAT, stored)
    if #stored == HEADER_BYTES then locked_until = struct.unpack('<I7', stored, METER_BYTES + 1) end
    is_ours = time_field < 2 ^ 53 and third_field < 2 ^ 50 and fourth_field < 2 ^ 50
  end
end
