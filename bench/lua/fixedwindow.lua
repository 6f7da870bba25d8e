-- ARGV: limit window [quantity]. The value is the count, and the key's expiry ends the window.
local key = KEYS[1] ---@type string
local limit = tonumber(ARGV[1]) --[[@as integer]]
local amount = ARGV[3] or "1" ---@type string
local quantity = tonumber(amount) --[[@as integer]]

local used = tonumber(redis.call("GET", key) or 0) --[[@as integer]]
local reset = used > 0 and math.ceil(redis.call("PTTL", key) / 1000) or 0

if used + quantity > limit then
    return { 1, limit, limit - used, quantity > limit and -1 or reset, reset }
elseif used > 0 then
    redis.call("INCRBY", key, amount)
else
    redis.call("SET", key, amount, "EX", ARGV[2])
    reset = tonumber(ARGV[2]) --[[@as integer]]
end
return { 0, limit, limit - used - quantity, -1, reset }
