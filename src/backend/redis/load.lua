-- Reads the key. One that holds foreign data ends the script with that key's number.
local stored = redis.pcall(FETCH)
if stored and stored.err then return nil, string.find(stored.err, 'WRONGTYPE') and index or stored end

-- What every algorithm has. `oldest` is a log's oldest live entry's time.
local used, oldest, locked_until, generation, is_ours = 0, 0, 0, micros % GENERATIONS, true
-- What counts against the limit, the time until which the state is needed, and what is left to write.
local in_use, horizon, new_meter, must_set_expiry
-- phase load
if not is_ours or locked_until >= 2 ^ 53 then return nil, index end
