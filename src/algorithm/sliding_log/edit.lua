-- Changes a log in the middle. An entry's cost is the step in the running totals, so a change is passed along to an
-- end of the log. The last two functions return how many entries they have moved.
-- include sliding_log/search.lua
local tail = redis.call('LINDEX', key, '-1')
local _, _, base, used, first, stop = struct.unpack(HEADER_FORMAT, tail)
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
  local time, total = struct.unpack('<I7I3', chunk_at(math.floor(position / CHUNK)), at)
  return time, total
end

local function cost_at(position)
  return (select(2, entry_at(position)) - select(2, entry_at(position - 1))) % TOTALS
end

-- Adds `change` to the totals from `from` to `to`. Given a carried entry, it puts that at `from`, and moves every
-- other one place on.
local function pass_along(from, to, step, change, carried_time, carried_total)
  local moves = carried_time ~= nil
  for index = math.floor(from / CHUNK), math.floor(to / CHUNK), step do
    local chunk, start = chunk_at(index), index * CHUNK
    local format = '<' .. string.rep('I7I3', #chunk / ENTRY_BYTES)
    local fields = { struct.unpack(format, chunk) }
    local function field_of(position) return math.min(math.max(position - start, 0), CHUNK - 1) * 2 + 1 end
    for field = field_of(from), field_of(to), 2 * step do
      if not moves then carried_time, carried_total = fields[field], fields[field + 1] end
      fields[field], fields[field + 1], carried_time, carried_total =
        carried_time, (carried_total + change) % TOTALS, fields[field], fields[field + 1]
    end
    chunk = struct.pack(format, unpack(fields))
    if index == open_index then
      open = chunk
    else
      loaded = chunk
      redis.call('LSET', key, index, chunk)
    end
  end
end

local function write_tail()
  local oldest, newest = first < stop and entry_at(first) or 0, entry_at(stop - 1)
  local header = struct.pack('<I7I7I3I3I3I3', oldest, newest, base, used, first, stop)
  tail = header .. string.sub(tail, #header + 1, HEADER_BYTES) .. open
  redis.call('LSET', key, -1, tail)
end

-- The entry of this time and cost. Failing that, as when a slice is handed back, its costliest.
local function find_admission(time, whole)
  local after, position, costliest = search_log(key, tail, first, stop, base, time, 0), nil, 0
  for candidate = after - 1, math.max(first, after - MOST_SAME_TIME), -1 do
    if entry_at(candidate) ~= time then break end
    local cost = cost_at(candidate)
    if cost == whole then return candidate end
    if cost > costliest then position, costliest = candidate, cost end
  end
  return position
end

-- A debt's cost may be dated up to an eighth of the window late, and nothing tells its entry from others. Taking the
-- earliest costs from its time on errs towards the limit. Whoever they belonged to then finds theirs in the same way.
local function find_late_cost(time, amount)
  if time + window <= now then return end
  local from, passed = search_log(key, tail, first, stop, base, time - 1, 0), 0
  for candidate = from, math.min(stop - 1, from + MOST_MOVED) do
    if entry_at(candidate) > time + window / 8 then break end
    passed = passed + cost_at(candidate)
    if passed >= amount and candidate < from + MOST_PIECES then break end
    if cost_at(candidate) >= amount then return candidate end
  end
  return passed > 0 and from
end

-- An entry that has nothing left is removed. Mirrors `sliding_log::refund`.
local function refund_entry(position, amount)
  local is_whole = amount == cost_at(position)
  local filler = is_whole and 0 or nil

  if position - first < stop - 1 - position then
    pass_along(first, is_whole and position or position - 1, 1, amount, filler, filler)
    first, base = is_whole and first + 1 or first, (base + amount) % TOTALS
  else
    pass_along(stop - 1, position, -1, -amount, filler, filler)
    if is_whole and open == '' then
      open, open_index = chunk_at(open_index - 1), open_index - 1
      redis.call('LTRIM', key, 0, -2)
    end
    if is_whole then open, stop = string.sub(open, 1, -ENTRY_BYTES - 1), stop - 1 end
  end
  used = used - amount
  write_tail()
end

local function refund(time, whole, amount, was_debt)
  local position, moved = not was_debt and find_admission(time, whole), 0
  for _ = 0, MOST_PIECES do
    position = position or find_late_cost(time, amount)
    local distance = position and math.min(position - first, stop - 1 - position)
    if not position or distance > MOST_MOVED then break end
    local piece = math.min(amount, cost_at(position))
    refund_entry(position, piece)
    amount, moved, position = amount - piece, moved + distance, nil
    if amount == 0 or moved > MOST_MOVED then break end
  end
  return moved
end

-- Moves the entry that was just appended back to its own time, or as far towards that as one call may reach.
local function backdate_newest_entry(time, amount)
  local position = search_log(key, tail, math.max(first, stop - 1 - MOST_MOVED), stop, base, time, 0)
  local time_before, total_before = entry_at(position - 1)
  pass_along(position, stop - 1, 1, amount, math.max(time, time_before), total_before)
  write_tail()
  return stop - position
end
