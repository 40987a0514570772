-- Stores `charged`, as of `date`, or else `new_lock`. Setting an expiry costs more than the write, so it is left
-- alone where the last one still covers the state.
local was_used = used > 0
if charged then
  must_set_expiry = must_set_expiry or not was_used or least_life > 0 or date > now
  -- phase charge
elseif new_lock then
  locked_until, must_set_expiry = new_lock, true
  -- phase lock
else
  -- phase unchanged
end
