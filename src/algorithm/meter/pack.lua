new_meter = struct.pack(METER_FORMAT, STATE, generation)
if locked_until > 0 then new_meter = new_meter .. struct.pack('<I7', locked_until) end
