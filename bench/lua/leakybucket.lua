-- ARGV: capacity count period [quantity]. The value is the time of the next free slot.
local key, ceil, floor = KEYS[1], math.ceil, math.floor ---@type string, function, function
local capacity = tonumber(ARGV[1]) --[[@as integer]]
local spacing = floor(ARGV[3] * 1e6 / ARGV[2]) ---@type integer
local quantity = tonumber(ARGV[4] or 1) --[[@as integer]]

local time = redis.call("TIME") ---@type string[]
local now = time[1] * 1e6 + time[2]
local next_slot = redis.call("GET", key) ---@type string|false
local delay = next_slot and math.max(struct.unpack("d", next_slot) - now, 0) or 0

local free = floor(capacity - delay / spacing)
if quantity > free then
    local retry = quantity > capacity and -1 or ceil((delay - (capacity - quantity) * spacing) / 1e6)
    return { 1, capacity, free, retry, ceil(delay / 1e6) }
end
local drained = delay + quantity * spacing
local reset = ceil(drained / 1e6)
redis.call("SET", key, struct.pack("d", now + drained), "EX", reset)
return { 0, capacity, free - quantity, delay > 0 and ceil(delay / 1e6) or -1, reset }
