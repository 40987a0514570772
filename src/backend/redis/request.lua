-- What `pack` in script.rs wrote. Each algorithm gives the parameters its own names.
local key = keys[index]
local kind, is_shadow, detail_bytes, side_key, limit, cost, lockout, parameter_1, parameter_2, parameter_3, details =
  struct.unpack('<BBBBdddddd', request, offset)
