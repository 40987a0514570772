-- A bucket that gains `tokens` every `period`. Mirrors token_bucket.rs. `used` is the tokens that are missing.

-- section handles
kind == BUCKET

-- section fetch
'GET', key

-- section state
refilled_at, used, progress, unit

-- section load
-- include meter/load.lua
local period, tokens = parameter_1, parameter_2
local refilled_at, progress, unit = time_field, third_field, fourth_field

-- section advance
local elapsed = 0
if now > refilled_at then elapsed, refilled_at = now - refilled_at, now end

if used <= limit and unit == period and elapsed * tokens + progress < period then
  progress = elapsed * tokens + progress
elseif used > 0 then
  -- include exact.lua
  -- Each estimate settles the clear cases, and keeps the exact quotient after it within its range.
  if used > limit and TEN_YEARS * tokens / period < used + 1 then
    used = math.max(math.min(used, (divide_product(TEN_YEARS, tokens, 0, period))), limit)
  end
  local refilled = used
  if elapsed * tokens / period <= used + 1 then
    if unit ~= period then progress = divide_product(progress, period, 0, unit) end
    refilled, progress = divide_product(elapsed, tokens, progress, period)
  end
  used = used - refilled
end
if used <= 0 then used, progress = 0, 0 end
in_use, horizon, unit = used, refilled_at + used * period / tokens, period

-- section book
-- include exact.lua
room_at = refilled_at + divide_product(used + cost - limit - 1, period, period - progress + tokens - 1, tokens)

-- section before slice
-- Tokens that are still held must not refill. So the bucket is kept short of all that hosts may hold, and of what a
-- lease's time refills besides. A side key adds up the slices, in an older and a newer batch.
local older, older_end, newer, newer_end = 0, 0, 0, 0
local held = redis.call('GET', KEYS[side_key])
if held then older, older_end, newer, newer_end = struct.unpack('<dddd', held) end
for _ = 1, 2 do
  if older_end <= now then older, older_end, newer, newer_end = newer, newer_end, 0, 0 end
end
taken = math.max(taken, older + newer + math.ceil(lease * tokens / period) + 1)

-- section slice
used = taken - cost
if older == 0 then
  older, older_end = slice, math.max(older_end, now + lease)
else
  newer, newer_end = newer + slice, math.max(newer_end, now + lease)
end
local held_life = math.max(math.ceil((math.max(older_end, newer_end) - now) / 1000) + 1000, least_life)
redis.call('SET', KEYS[side_key], struct.pack('<dddd', older, older_end, newer, newer_end), 'PX', held_life)

-- section charge
used = used + charged
horizon, must_set_expiry = refilled_at + used * period / tokens, true
-- A booking depends on every charge before it, so none of those may be refunded.
if date > now then generation = (generation + 1) % GENERATIONS end
-- include meter/pack.lua

-- section lock
-- include meter/lock.lua
new_meter = locked

-- section unchanged
-- Its state is needed for longer if its rate was lowered since the last charge.
must_set_expiry = was_used and action ~= PEEK

-- section expiry
-- Every charge moves its horizon, so its expiry is set further off than it has to be.
if was_used and locked_until <= now then life = redis.call('PTTL', key) < life - 500 and life * 1.5 end

-- section refund
if used > cost then used = used - cost else used, progress = 0, 0 end
-- include meter/pack.lua

-- section debt
-- Only what has not refilled on the way is charged. Older tokens refill first, so once a debt has begun to, this copy is
-- full or gone. It then goes on from the host's, which was never full.
local _, _, _, full_at, hosts_generation = struct.unpack('<ddddd', request, details)
local missing = (full_at - now) * tokens / period
if missing > 0 then
  charged = math.min(owed, math.ceil(missing))
  if used == 0 and missing <= charged then
    progress = math.floor((charged - missing) * period)
    if hosts_generation ~= ANY_GENERATION then generation = hosts_generation end
  end
  if is_booking == 1 then generation = (generation + 1) % GENERATIONS end
end
