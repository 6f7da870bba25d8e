-- ARGV: capacity count period [quantity]. The value is the tokens left and when they were counted:
-- one string takes a command fewer than the usual hash, which needs an EXPIRE.
local key, ceil, floor = KEYS[1], math.ceil, math.floor ---@type string, function, function
local capacity = tonumber(ARGV[1]) --[[@as integer]]
local seconds_per_token = ARGV[3] / ARGV[2] ---@type number
local quantity = tonumber(ARGV[4] or 1) --[[@as integer]]

local time = redis.call("TIME") ---@type string[]
local now = time[1] + time[2] / 1e6
local tokens = capacity ---@type number
local stored = redis.call("GET", key) ---@type string|false
if stored then
    local left, counted_at = struct.unpack("dd", stored)
    tokens = math.min(capacity, left + math.max(now - counted_at, 0) / seconds_per_token)
end

if quantity > tokens then
    local retry = quantity > capacity and -1 or ceil((quantity - tokens) * seconds_per_token)
    return { 1, capacity, floor(tokens), retry, ceil((capacity - tokens) * seconds_per_token) }
end
tokens = tokens - quantity
local reset = ceil((capacity - tokens) * seconds_per_token)
redis.call("SET", key, struct.pack("dd", tokens, now), "EX", reset)
return { 0, capacity, floor(tokens), -1, reset }
