-- Takes `cost` out of a stored meter. Mirrors `Rule::refund`.
-- Reads: key, stored, kind, cost, span, charged_stamp, stamp, period.  Sets: used, carry.
if kind == BUCKET and used <= cost then
  used, carry = 0, 0
elseif kind == BUCKET or stamp == charged_stamp then
  used = math.max(used - cost, 0)
elseif kind == COUNTER and stamp == charged_stamp + span then
  carry = math.max(carry - cost, 0)
end
redis.call('SET', key, struct.pack(METER_FORMAT, stamp, used, carry, period, generation) ..
  string.sub(stored, METER_BYTES + 1), 'KEEPTTL')
