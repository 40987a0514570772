-- A log is a list of chunks of 15 entries. Its last element, the tail, is a header and the unfinished chunk,
-- so most admissions read one element and write one. Positions count entries from the start of the list.
-- Chunks of 15 fill Redis's 8 KB list nodes without spilling into the allocator's next size.
--
--   entry    time, running total modulo 2^24                                                  10 bytes
--   header   oldest time, newest time, total before the oldest entry, costs in the log,
--            position of the oldest entry, position after the newest, generation, lock-out    35 bytes

-- section handles
kind == LOG

-- section fetch
'LINDEX', key, '-1'

-- section state
newest, used, fits_at, (base + used) % TOTALS

-- section load
local window, newest, base, first, stop = parameter_1, 0, 0, 0, 0
if stored and #stored >= HEADER_BYTES then
  oldest, newest, base, used, first, stop, generation, locked_until = struct.unpack(HEADER_FORMAT, stored)
  is_ours = #stored == HEADER_BYTES + stop % CHUNK * ENTRY_BYTES and first <= stop and newest < 2 ^ 53
elseif stored then
  is_ours = false
end

-- section advance
-- phase slide
-- Finds when the cost will fit.
local room, fits_at = limit - (action == FORCE and 2 * cost or cost), 0
if used == room + 1 and room >= 0 then
  fits_at = oldest + window
elseif used > room and room >= 0 then
  -- include sliding_log/search.lua
  fits_at = select(2, search_log(key, stored, first, stop, base, -1, used - room)) + window
end
in_use, horizon = used, newest + window
local stored_lock = locked_until

-- section slide
-- Passes over the entries that are older than the window.
local cutoff = now - window
if used == 0 or newest <= cutoff then
  base, newest, used = (base + used) % TOTALS, 0, 0
elseif oldest <= cutoff then
  -- No entry costs less than 1, so here each costs just that. Reading the next few times is cheaper than a search.
  if used == stop - first then
    local place = (first + 1) % CHUNK
    local chunk, chunk_start, at = stored, first + 1 - place, place * ENTRY_BYTES + 1
    if chunk_start + CHUNK > stop then
      at = at + HEADER_BYTES
    else
      chunk = redis.call('LINDEX', key, chunk_start == 0 and '0' or chunk_start / CHUNK)
    end
    repeat
      oldest = struct.unpack('<I7', chunk, at)
      first = first + 1
      base = (base + 1) % TOTALS
      used = used - 1
      at = at + ENTRY_BYTES
    until oldest > cutoff or at > #chunk
  end
  if oldest <= cutoff then
    -- include sliding_log/search.lua
    local total
    first, oldest, total = search_log(key, stored, first, stop, base, cutoff, 0)
    base, used = total, used - (total - base) % TOTALS
  end
end

-- section book
room_at = fits_at

-- section slice
-- It counts from the last moment at which it may be spent.
date = now + lease

-- section charge
if locked_until ~= stored_lock then
  -- An ended lock-out is cleared first, as an append copies that part of the header.
  -- include meter/lock.lua
  stored = locked
end
local previous_newest = newest
if date > newest then newest = date end
-- phase append
-- An expiry's spare second covers every entry of the same half second.
horizon = newest + window
must_set_expiry = not was_used or least_life > 0 or newest - previous_newest > newest % HALF_SECOND

-- section append
-- Appends an entry of the time `newest`, and drops the chunks that `first` has passed.
local tail
used = used + charged
if used > charged then
  local passed = first - first % CHUNK
  tail = struct.pack(NEXT_TAIL_FORMAT, oldest, newest, base, used, first - passed, stop + 1 - passed,
    stored:sub(COUNTS_BYTES + 1), newest, (base + used) % TOTALS)
  if #tail < HEADER_BYTES + CHUNK * ENTRY_BYTES then
    redis.call('LSET', key, '-1', tail)
  else
    redis.call('LSET', key, '-1', string.sub(tail, HEADER_BYTES + 1))
    redis.call('RPUSH', key, string.sub(tail, 1, HEADER_BYTES))
  end
  if passed > 0 then redis.call('LTRIM', key, passed == CHUNK and '1' or passed / CHUNK, '-1') end
else
  if stored then redis.call('UNLINK', key) end
  oldest = newest
  tail = struct.pack(FIRST_TAIL_FORMAT, oldest, newest, base, used, 0, 1, generation, locked_until, newest,
    (base + used) % TOTALS)
  redis.call('RPUSH', key, tail)
end

-- section lock
-- include meter/lock.lua
if stored then redis.call('LSET', key, '-1', locked) else redis.call('RPUSH', key, locked) end

-- section refund
-- include sliding_log/edit.lua
moved = refund(charged_stamp, whole, cost, was_debt == 1)

-- section debt
if debt_stamp + window > now then charged, date = owed, debt_stamp end

-- section after debt
if charged and date < newest then
  -- include sliding_log/edit.lua
  moved = backdate_newest_entry(date, charged)
end
