-- Keeps the key for about a second after it stops mattering. A meter is written here, together with its expiry.
local life = must_set_expiry and ((locked_until > horizon and locked_until or horizon) - now) / 1000 + 1000
if not life then
elseif life < least_life or life < 1000 then
  life = math.max(least_life, 1000)
else
  -- phase expiry
end
if new_meter and life then
  redis.call('SET', key, new_meter, 'PX', life - life % 1)
elseif new_meter then
  redis.call('SET', key, new_meter, 'KEEPTTL')
elseif life then
  redis.call('PEXPIRE', key, life - life % 1)
end
