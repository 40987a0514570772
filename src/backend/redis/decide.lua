-- Runs the updates in ARGV[2], then decides the requests in ARGV[1]: judge every one, then store what all of them
-- did. script.rs writes both and reads the reply. A key that holds foreign data ends it with that key's number.
--
-- Redis runs a script from the top on every call, and would allocate each function anew. So the rules are blocks,
-- each of which says what it reads and sets. source.rs pastes them in, and puts values in place of NAMES.

-- Judges the request for one key, runs those up to `last`, and applies its own once the outcome for all is known.
-- Returns that outcome and the answers, or nil and what to reply instead.
local function run(keys, index, last, request, offset, action, now, least_life, new_generation, admitted)
  local key = keys[index]
  local kind, is_shadow, detail_bytes, limit, cost, span, tokens, last_end, lockout, details =
    struct.unpack('<BBBdddddd', request, offset)
  local stored
  if kind == LOG then
    stored = redis.pcall('LINDEX', key, '-1')
  elseif kind == SLOTS then
    stored = redis.pcall('ZRANGE', key, '0', '1', 'WITHSCORES')
  else
    stored = redis.pcall('GET', key)
  end
  if stored and stored.err then return nil, string.find(stored.err, 'WRONGTYPE') and index or stored end

  -- The state, as algorithm/mod.rs describes it, and what logs and slots keep besides.
  local stamp, used, carry, period, generation, locked_until = 0, 0, 0, 0, new_generation, 0
  local oldest, base, first, stop, is_ours, header = 0, 0, 0, 0, not stored
  -- What counts against the limit, and the time until which the state is needed.
  local in_use, horizon
  if not stored then
  elseif kind == LOG then
    -- include sliding_log/header.lua
  elseif kind == SLOTS then
    -- include slots/plan.lua
  else
    -- include meter.lua
  end
  if not is_ours then
    return nil, index
  elseif action == REFUND then
    local charged_stamp, charged_generation, whole = struct.unpack('<ddd', request, details)
    if not stored or generation ~= charged_generation then
    elseif kind == LOG then
      -- include sliding_log/refund.lua
      refund_log(key, stored, charged_stamp, whole, cost, base, used, first, stop)
    else
      -- include refund_meter.lua
    end
    return true
  elseif kind == LOG then
    -- include sliding_log/plan.lua
  elseif kind == COUNTER then
    -- include sliding_counter.lua
  elseif kind == BUCKET then
    -- include token_bucket.lua
  elseif kind ~= SLOTS then
    -- include fixed_window.lua
  end

  local has_room, locked = cost == 0 or in_use + cost <= limit, locked_until > now
  local fits, date, later = has_room and not locked, now, ''
  if action == RESERVE and not has_room and not locked and cost <= limit then
    local ceiling, patience = struct.unpack('<dd', request, details)
    -- include booking.lua
  end
  admitted = admitted and (fits or is_shadow == 1)
  if index < last then
    admitted, later =
      run(keys, index + 1, last, request, details + detail_bytes, action, now, least_life, new_generation, admitted)
    if admitted == nil then return nil, later end
  end

  -- What the action comes to: a charge, a new end of the lock-out, or neither.
  local charged, new_lock
  if action <= RESERVE and admitted and fits then
    if cost > 0 then charged, locked_until = cost, 0 end
    if detail_bytes == LEASE_DETAIL_BYTES and date == now and charged then
      local _, _, slice, lease, held_index = struct.unpack('<ddddd', request, details)
      -- include lease.lua
    end
  elseif action == ATTEMPT or action == REFUSE then
    if lockout > 0 and not locked and not has_room and cost <= limit then new_lock = now + lockout end
  elseif action == FORCE then
    charged = math.max(math.min(cost, struct.unpack('<d', request, details) - used), 0)
    if charged == 0 and kind ~= TALLY then charged = nil end
  elseif action == CREDIT then
    charged = -cost
  elseif action == CATCH_UP then
    -- include catch_up.lua
  elseif action == BLOCK then
    local duration, ends_at = struct.unpack('<dd', request, details)
    if duration > 0 or ends_at > now then new_lock = math.max(locked_until, now + duration, ends_at) end
  elseif action == UNBLOCK then
    if locked_until > 0 then new_lock = 0 end
  elseif action == RESET then
    redis.call('UNLINK', key)
    stamp, used, carry, period, locked_until, header = 0, 0, 0, 0, 0, nil
  end

  -- Setting an expiry costs more than the write, so it is left alone where the last one still covers the state.
  local was_used, meter, keep_until = used > 0, nil, nil
  if kind == SLOTS then
    if action == EXTEND and redis.call('ZSCORE', key, struct.pack('<I6I3', tokens, cost)) then charged = cost end
    if charged or action == HOLD then
      local ends_at = charged and now + span or struct.unpack('<d', request, details)
      -- include slots/hold.lua
    end
    locked_until = new_lock or locked_until
    -- include slots/save.lua
  elseif charged and kind == LOG then
    local previous = stamp
    -- include sliding_log/charge.lua
    -- The spare second covers every entry of the same half second.
    if not was_used or least_life > 0 or stamp - previous > stamp % 5e5 then keep_until = stamp + span end
  elseif charged then
    -- include charge_meter.lua
    meter = struct.pack(METER_FORMAT, stamp, used, carry, period, generation)
    if locked_until > 0 then meter = meter .. struct.pack('<I7', locked_until) end
    if not was_used or least_life > 0 or kind == BUCKET or date > now or action == CATCH_UP then keep_until = horizon end
  elseif new_lock then
    locked_until, keep_until = new_lock, horizon
    local before = stored or string.rep('\0', METER_BYTES - 2) .. struct.pack('<I2', generation)
    local after = string.sub(before, 1, METER_BYTES) .. struct.pack('<I7', new_lock) ..
      string.sub(before, HEADER_BYTES + 1)
    if kind ~= LOG then
      meter = after
    elseif stored then
      redis.call('LSET', key, '-1', after)
    else
      redis.call('RPUSH', key, after)
    end
  elseif kind == BUCKET and was_used and action ~= PEEK then
    -- A bucket's state is needed for longer if its rate was lowered since the last charge.
    keep_until = horizon
  end

  local life = keep_until and ((locked_until > keep_until and locked_until or keep_until) - now) / 1000 + 1000
  if not life then
  elseif life < least_life or life < 1000 then
    life = math.max(least_life, 1000)
  elseif kind == BUCKET and was_used and locked_until <= now then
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
  return admitted, struct.pack('<ddddddddd', now, stamp, used, carry, period, locked_until, generation,
    fits and date - now or new_lock and -2 or -1, charged or 0) .. later
end

local keys, request, updates = KEYS, ARGV[1], ARGV[2]
local action, must_write, last, now, offset = struct.unpack('<BBBd', request)
if must_write == 1 then
  -- Changes nothing, yet a replica or a full server refuses it.
  local trial = redis.pcall('SETRANGE', keys[1], '0', '')
  if type(trial) == 'table' and not string.find(trial.err, 'WRONGTYPE') then return trial end
end

local time = redis.call('TIME')
local micros, least_life = time[2] + 0, KEPT_FOR_INJECTED_CLOCK / 1000
if now < 0 then now, least_life = time[1] * 1e6 + micros, 0 end

local next_update = updates and 1
while updates and next_update < #updates do
  local update, index, bytes, start = struct.unpack('<BBB', updates, next_update)
  local done, instead = run(keys, index, index, updates, start, update, now, least_life, micros % GENERATIONS, true)
  if done == nil then return instead end
  next_update = start + bytes
end
local _, reply = run(keys, 1, last, request, offset, action, now, least_life, micros % GENERATIONS, true)
return reply
