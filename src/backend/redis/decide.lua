-- Makes the updates in ARGV[2], then decides the requests in ARGV[1]: it judges every one, and then applies what all
-- of them came to. ARGV[3] is the time, if the clock is injected. script.rs writes all three and reads the reply, and
-- source.rs builds the script from its parts.

local requests, updates = ARGV[1], ARGV[2]
local time = redis.call('TIME')
local micros = time[2] + 0
local now, least_life = time[1] * 1e6 + micros, 0
if updates and ARGV[3] then now, least_life = ARGV[3] + 0, KEPT_FOR_INJECTED_CLOCK / 1000 end

if #requests == LONE_ADMISSION_BYTES then
  -- include sliding_log/admit.lua for sliding_log/log.lua
end

-- Judges the request for one key, runs those after it, and applies its own once the outcome for all is known.
-- Returns that outcome and the replies, or nil and what to reply instead.
local function decide(index, request, offset, now, least_life, micros, admitted)
  -- include request.lua
  -- for each algorithm
    -- 1. Load.
    -- include load.lua
    -- phase advance

    -- 2. Judge.
    local has_room, is_locked = cost == 0 or in_use + cost <= limit, locked_until > now
    local fits, date, later_replies = has_room and not is_locked, now, ''
    if action == RESERVE and not has_room and not is_locked and cost <= limit then
      local ceiling, patience = struct.unpack('<dd', request, details)
      local room_at
      if used + cost <= ceiling then
        -- phase book
      end
      if room_at and room_at - now <= patience then fits, date = true, room_at end
    end
    admitted = admitted and (fits or is_shadow == 1)
    if details + detail_bytes < #request then
      admitted, later_replies = decide(index + 1, request, details + detail_bytes, now, least_life, micros, admitted)
      if admitted == nil then return nil, later_replies end
    end

    -- 3. Apply. The action comes to a charge, a new end of the lock-out, or neither.
    local charged, new_lock
    if action <= RESERVE and admitted and fits then
      if cost > 0 then charged, locked_until = cost, 0 end
      if detail_bytes == LEASE_DETAIL_BYTES and date == now and charged then
        local _, _, wanted, lease = struct.unpack('<dddd', request, details)
        local taken = in_use + cost
        -- phase before slice
        local slice = math.min(wanted, math.floor((limit - taken) / SLICES_IN_THE_REST))
        if slice > 0 then
          charged = cost + slice
          -- phase slice
        end
      end
    elseif action == ATTEMPT or action == REFUSE then
      if lockout > 0 and not is_locked and not has_room and cost <= limit then new_lock = now + lockout end
    elseif action == FORCE then
      local ceiling = struct.unpack('<d', request, details)
      charged = math.max(math.min(cost, ceiling - used), 0)
      -- Even a hit of 0 opens a tally's window.
      if charged == 0 and kind ~= TALLY then charged = nil end
    elseif action == CREDIT then
      charged = -cost
    elseif action == EXTEND then
      -- phase extend
    elseif action == BLOCK then
      local duration = struct.unpack('<d', request, details)
      if duration > 0 then new_lock = math.max(locked_until, now + duration) end
    elseif action == UNBLOCK then
      if locked_until > 0 then new_lock = 0 end
    elseif action == RESET then
      redis.call('UNLINK', key)
      return admitted, struct.pack(REPLY_FORMAT, now, 0, 0, 0, 0, 0, 0, generation, 0, 0) .. later_replies
    end
    -- include apply.lua

    -- 4. Expire.
    -- include expire.lua

    local delay = fits and date - now or new_lock and STARTS_LOCKOUT or DOES_NOT_FIT
    return admitted,
      struct.pack(REPLY_FORMAT, now, STATE, oldest, locked_until, generation, delay, charged or 0) .. later_replies
  -- end for each
end

if updates then
  -- include updates.lua
end
local _, reply = decide(1, requests, 1, now, least_life, micros, true)
return reply
