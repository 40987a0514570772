-- Decides the checks in KEYS: plan every one, then apply them all. The twin of local/decide.rs; script.rs
-- writes the request and reads the reply. A key that holds foreign data ends it, unchanged, with its number.
--
-- Redis runs a script from the top on every call, and would allocate each function anew. So the rules are blocks
-- that script.rs pastes in, and numbers stand in for names:
--   kind     1 log, 2 counter, 3 aligned window, 4 unaligned window, 5 bucket
--   action   0 peek, 1 charge, 2 attempt, 3 refuse, 4 block, 5 reset

-- Plans one check, runs the rest, and applies it once the outcome for all is known. Returns that outcome and
-- the readings, or nil and what to reply instead.
local function run(keys, index, request, offset, action, now, least_life, new_generation, admitted)
  local key = keys[index]
  local kind, limit, cost, span, tokens, lockout, next_offset = struct.unpack('<Bddddd', request, offset)
  local stored
  if kind == 1 then stored = redis.pcall('LINDEX', key, '-1') else stored = redis.pcall('GET', key) end
  if stored and stored.err then return nil, string.find(stored.err, 'WRONGTYPE') and index or stored end

  -- A rule's block brings the state (see algorithm/mod.rs) up to `now`. It sets `in_use`, and `horizon`: the
  -- time until which the state is needed once `cost` is charged.
  local stamp, used, carry, period, generation, locked_until = 0, 0, 0, 0, new_generation, 0
  local oldest, base, first, stop, is_ours, in_use, horizon = 0, 0, 0, 0, not stored
  if stored and kind == 1 then
    -- include sliding_log/header.lua
  elseif stored then
    -- include meter.lua
  end
  if not is_ours then
    return nil, index
  elseif kind == 1 then
    -- include sliding_log/plan.lua
  elseif kind == 2 then
    -- include sliding_counter.lua
  elseif kind == 5 then
    -- include token_bucket.lua
  else
    -- include fixed_window.lua
  end

  local has_room, locked, later = cost == 0 or in_use + cost <= limit, locked_until > now, ''
  admitted = admitted and has_room and not locked
  if keys[index + 1] then
    admitted, later = run(keys, index + 1, request, next_offset, action, now, least_life, new_generation, admitted)
    if admitted == nil then return nil, later end
  end

  -- Setting an expiry costs more than the write, so it is left alone where the last one still covers the state.
  local meter, keep_until
  if admitted and (action == 1 or action == 2) then
    if cost > 0 and kind == 1 then
      local time = stamp > now and stamp or now
      -- include sliding_log/charge.lua
      -- The spare second covers every entry of the same half second.
      if used == 0 or least_life > 0 or time - stamp > time % 5e5 then keep_until = time + span end
    elseif cost > 0 then
      meter = struct.pack('<I7I5I7I7I2', stamp, used + cost, carry, period, generation)
      if used == 0 or least_life > 0 or kind == 5 then keep_until = horizon end
    end
  elseif action == 5 then
    if stored then redis.call('UNLINK', key) end
  elseif lockout > 0 and (action == 4 or action >= 2 and not locked and not has_room and cost <= limit) then
    locked_until = math.max(locked_until, now + lockout)
    keep_until = math.max(horizon, locked_until)
    local before = stored or string.rep('\0', 26) .. struct.pack('<I2', generation)
    local after = string.sub(before, 1, 28) .. struct.pack('<I7', locked_until) .. string.sub(before, 36)
    if kind > 1 then
      meter = after
    elseif stored then
      redis.call('LSET', key, '-1', after)
    else
      redis.call('RPUSH', key, after)
    end
  elseif kind == 5 and action > 0 and used > 0 then
    -- A bucket's state is needed for longer if its rate was lowered since the last charge.
    keep_until = math.max(horizon, locked_until)
  end

  local life = keep_until and (keep_until - now) / 1000 + 1000
  if life and life < least_life then
    life = least_life
  elseif life and kind == 5 and used > 0 and locked_until <= now then
    -- Every charge moves a bucket's horizon, so its expiry is set further off than it has to be.
    life = redis.call('PTTL', key) < life - 500 and life * 1.5
  end
  if meter and life then
    redis.call('SET', key, meter, 'PX', life - life % 1)
  elseif meter then
    redis.call('SET', key, meter, 'KEEPTTL')
  elseif life then
    redis.call('PEXPIRE', key, life - life % 1)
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
