-- What `pack` in script.rs wrote. Each algorithm gives the parameters its own names.
local redis, struct, key = redis, struct, KEYS[index]
local action, kind, is_shadow, detail_bytes, side_key, lockout, limit, cost, parameter_1, parameter_2, parameter_3,
  details = struct.unpack('<BBBBBdddddd', request, offset)
