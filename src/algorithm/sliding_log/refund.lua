-- Takes `amount` out of an admission of `whole` at `time`, by passing it along to the nearer end of the log. An entry
-- that has nothing left goes along with it. Mirrors `sliding_log::refund`.
local function refund_log(key, tail, time, whole, amount, base, used, first, stop)
  -- include sliding_log/search.lua
  local open_index, open = math.floor(stop / CHUNK), string.sub(tail, HEADER_BYTES + 1)
  local loaded, loaded_index
  local function chunk_at(index)
    if index == open_index then return open end
    if index ~= loaded_index then loaded, loaded_index = redis.call('LINDEX', key, index), index end
    return loaded
  end
  local function entry_at(position)
    if position < first then return 0, base end
    local at = 1 + position % CHUNK * ENTRY_BYTES
    local entry_time, total = struct.unpack('<I7I3', chunk_at(math.floor(position / CHUNK)), at)
    return entry_time, total
  end

  local after, position, found = search_log(key, tail, first, stop, base, time, 0), nil, 0
  for candidate = after - 1, math.max(first, after - MOST_SAME_TIME), -1 do
    local entry_time, total = entry_at(candidate)
    if entry_time ~= time then break end
    local cost = (total - select(2, entry_at(candidate - 1))) % TOTALS
    if cost == whole or cost > found then position, found = candidate, cost end
    if cost == whole then break end
  end
  if not position or math.min(position - first, stop - 1 - position) > MOST_MOVED then return end
  local is_whole = found <= amount
  amount = math.min(amount, found)

  local from, to, step = stop - 1, position, -1
  if position - first < from - position then from, to, step = first, is_whole and position or position - 1, 1 end
  local moved_time, moved_total = 0, 0
  for index = math.floor(from / CHUNK), math.floor(to / CHUNK), step do
    local chunk, start = chunk_at(index), index * CHUNK
    local format = '<' .. string.rep('I7I3', #chunk / ENTRY_BYTES)
    local fields = { struct.unpack(format, chunk) }
    local function field_of(at) return math.min(math.max(at - start, 0), CHUNK - 1) * 2 + 1 end
    for field = field_of(from), field_of(to), 2 * step do
      if not is_whole then moved_time, moved_total = fields[field], fields[field + 1] end
      fields[field], fields[field + 1], moved_time, moved_total =
        moved_time, (moved_total + step * amount) % TOTALS, fields[field], fields[field + 1]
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
    first, base = is_whole and first + 1 or first, (base + amount) % TOTALS
  elseif is_whole then
    if open == '' then
      open, open_index = chunk_at(open_index - 1), open_index - 1
      redis.call('LTRIM', key, 0, -2)
    end
    open, stop = string.sub(open, 1, -ENTRY_BYTES - 1), stop - 1
  end
  local oldest, newest = first < stop and entry_at(first) or 0, entry_at(stop - 1)
  local header = struct.pack('<I7I7I3I3I3I3', oldest, newest, base, used - amount, first, stop)
  redis.call('LSET', key, -1, header .. string.sub(tail, #header + 1, HEADER_BYTES) .. open)
end
