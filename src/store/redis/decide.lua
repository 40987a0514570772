-- Decides the checks in KEYS: plan every one, then apply them all. The twin of local/decide.rs; script.rs
-- writes the request and reads the reply. A key that holds foreign data ends it, unchanged, with its number.
--
-- Numbers stand in for names, which would cost Redis time on every call.
--   kind     1 log, 2 counter, 3 aligned window, 4 unaligned window, 5 bucket
--   action   0 peek, 1 charge, 2 attempt, 3 refuse, 4 block, 5 reset

-- The milliseconds to keep state that is needed for `micros` more, with a second to spare.
local function life(micros, least)
  local milliseconds = (micros - micros % 1000) / 1000 + 1000
  return milliseconds > least and milliseconds or least
end

-- Plans one check, runs the rest, and applies it once the outcome for all is known. Returns that outcome and
-- the readings, or nil and what to reply instead.
local function run(keys, index, request, offset, action, now, least_life, new_generation, admitted)
  local key = keys[index]
  local kind, limit, cost, span, tokens, lockout, next_offset = struct.unpack('<Bddddd', request, offset)
  local stored
  if kind == 1 then stored = redis.pcall('LINDEX', key, '-1') else stored = redis.pcall('GET', key) end
  if stored and stored.err then return nil, string.find(stored.err, 'WRONGTYPE') and index or stored end

  local stamp, used, carry, period, generation, locked_until, in_use, horizon = 0, 0, 0, 0, new_generation, 0, 0, 0
  local oldest, base, first, stop = 0, 0, 0, 0
  if kind == 1 then
    if stored then
      oldest, stamp, base, used, first, stop, generation, locked_until = read_tail(stored)
      if not oldest then return nil, index end
      oldest, stamp, base, used, first, carry =
        plan_log(key, stored, now, span, limit - cost, oldest, stamp, base, used, first, stop)
    end
    in_use, horizon = used, stamp + span
  else
    if stored then
      stamp, used, carry, period, generation, locked_until = read_meter(stored)
      if not stamp then return nil, index end
    end
    if kind == 2 then
      in_use, horizon, stamp, used, carry, period = advance_counter(now, span, stamp, used, carry)
    elseif kind == 5 then
      in_use, horizon, stamp, used, carry, period =
        advance_bucket(now, limit, span, tokens, cost, stamp, used, carry, period)
    else
      in_use, horizon, stamp, used, carry, period = advance_fixed(now, span, kind == 3, stamp, used)
    end
  end

  local has_room, locked = cost == 0 or in_use + cost <= limit, locked_until > now
  local later = ''
  admitted = admitted and has_room and not locked
  if keys[index + 1] then
    admitted, later = run(keys, index + 1, request, next_offset, action, now, least_life, new_generation, admitted)
    if admitted == nil then return nil, later end
  end

  if admitted and (action == 1 or action == 2) then
    if cost > 0 and kind == 1 then
      local time = stamp > now and stamp or now
      charge_log(key, stored, time, cost, oldest, base, used, first, stop, generation)
      -- The spare second in an expiry covers every entry of the same half second.
      if used == 0 or least_life > 0 or time - stamp > time % 5e5 then
        redis.call('PEXPIRE', key, life(time + span - now, least_life))
      end
    elseif cost > 0 then
      local meter = struct.pack('<I7I5I7I7I2', stamp, used + cost, carry, period, generation)
      if kind < 5 and used > 0 and least_life == 0 then
        -- The window's first charge has set its expiry.
        redis.call('SET', key, meter, 'KEEPTTL')
      else
        redis.call('SET', key, meter, 'PX', life(horizon - now, least_life))
      end
    end
  elseif action == 5 then
    if stored then redis.call('UNLINK', key) end
  elseif lockout > 0 and (action == 4 or action >= 2 and not locked and not has_room and cost <= limit) then
    locked_until = math.max(locked_until, now + lockout)
    local before = stored or string.rep('\0', 26) .. struct.pack('<I2', generation)
    local after = string.sub(before, 1, 28) .. struct.pack('<I7', locked_until) .. string.sub(before, 36)
    local milliseconds = life(math.max(horizon, locked_until) - now, least_life)
    if kind == 1 then
      if stored then redis.call('LSET', key, '-1', after) else redis.call('RPUSH', key, after) end
      redis.call('PEXPIRE', key, milliseconds)
    else
      redis.call('SET', key, after, 'PX', milliseconds)
    end
  elseif kind == 5 and action > 0 and used > 0 then
    -- A bucket's state is needed for longer if its rate was lowered since the last charge.
    redis.call('PEXPIRE', key, life(math.max(horizon, locked_until) - now, least_life))
  end

  return admitted, struct.pack('<ddddddd', now, stamp, used, carry, period, locked_until, generation) .. later
end

local keys, request = KEYS, ARGV[1]
local action, must_write, now, offset = struct.unpack('<BBd', request)
if must_write == 1 then
  -- Changes nothing, yet a replica or a full server refuses it.
  local trial = redis.pcall('SETRANGE', keys[1], '0', '')
  if type(trial) == 'table' and not string.find(trial.err, 'WRONGTYPE') then return trial end
end

local time = redis.call('TIME')
local micros, least_life = time[2] + 0, 3600e3
if now < 0 then now, least_life = time[1] * 1e6 + micros, 0 end
local _, reply = run(keys, 1, request, offset, action, now, least_life, micros % 65536, true)
return reply
