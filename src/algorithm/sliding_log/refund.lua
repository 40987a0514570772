-- Removes the admission of `cost` at `time`, by moving up the entries between it and the nearer end of the log.
local function refund_log(key, tail, time, cost, base, used, first, stop)
  -- include sliding_log/search.lua
  local open_index, open = math.floor(stop / 15), string.sub(tail, 36)
  local loaded, loaded_index
  local function chunk_at(index)
    if index == open_index then return open end
    if index ~= loaded_index then loaded, loaded_index = redis.call('LINDEX', key, index), index end
    return loaded
  end
  local function entry_at(position)
    if position < first then return 0, base end
    local entry_time, total = struct.unpack('<I7I3', chunk_at(math.floor(position / 15)), 1 + position % 15 * 10)
    return entry_time, total
  end

  local position = search_log(key, tail, first, stop, base, time, 0)
  repeat
    position = position - 1
    local entry_time, total = entry_at(position)
    if position < first or entry_time ~= time then return end
  until (total - select(2, entry_at(position - 1))) % 2 ^ 24 == cost

  local from, step = stop - 1, -1
  if position - first < from - position then from, step = first, 1 end
  local moved_time, moved_total = 0, 0
  for index = math.floor(from / 15), math.floor(position / 15), step do
    local chunk = chunk_at(index)
    local format = '<' .. string.rep('I7I3', #chunk / 10)
    local fields = { struct.unpack(format, chunk) }
    local function slot(at) return math.min(math.max(at - index * 15, 0), 14) * 2 + 1 end
    for field = slot(from), slot(position), 2 * step do
      fields[field], fields[field + 1], moved_time, moved_total =
        moved_time, (moved_total + step * cost) % 2 ^ 24, fields[field], fields[field + 1]
    end
    chunk = struct.pack(format, unpack(fields))
    if index == open_index then
      open = chunk
    else
      loaded = chunk
      redis.call('LSET', key, index, chunk)
    end
  end

  if step == 1 then
    first, base = first + 1, (base + cost) % 2 ^ 24
  else
    if open == '' then
      open, open_index = chunk_at(open_index - 1), open_index - 1
      redis.call('LTRIM', key, 0, -2)
    end
    open, stop = string.sub(open, 1, -11), stop - 1
  end
  local oldest, newest = first < stop and entry_at(first) or 0, entry_at(stop - 1)
  local header = struct.pack('<I7I7I3I3I3I3', oldest, newest, base, used - cost, first, stop)
  redis.call('LSET', key, -1, header .. string.sub(tail, 27, 35) .. open)
end
