-- A log is a list of chunks of 15 entries. Its last element, the tail, is a header and the unfinished chunk,
-- so most admissions read one element and write one. Positions count entries from the start of the list.
-- Chunks of 15 fill Redis's 8 KB list nodes without spilling into the allocator's next size.
--
--   entry    time, running total modulo 2^24                                                  10 bytes
--   header   oldest time, newest time, total before the oldest entry, costs in the log,
--            position of the oldest entry, position after the newest, generation, lock-out    35 bytes
--
-- Reads: stored, which is the tail.  Sets: oldest, stamp, base, used, first, stop, generation, locked_until, is_ours.
if #stored >= HEADER_BYTES then
  oldest, stamp, base, used, first, stop, generation, locked_until = struct.unpack(HEADER_FORMAT, stored)
  is_ours = #stored == HEADER_BYTES + stop % CHUNK * ENTRY_BYTES and first <= stop and stamp < 2 ^ 53
    and locked_until < 2 ^ 53
end
