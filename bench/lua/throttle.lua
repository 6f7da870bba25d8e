-- GCRA. ARGV: max_burst count period [quantity]. The value is the theoretical arrival time.
local key, ceil, floor = KEYS[1], math.ceil, math.floor ---@type string, function, function
local limit = ARGV[1] + 1 ---@type integer
local interval = floor(ARGV[3] * 1e6 / ARGV[2]) ---@type integer
local cost = interval * (ARGV[4] or 1) ---@type integer

local time = redis.call("TIME") ---@type string[]
local now = time[1] * 1e6 + time[2]
local stored = redis.call("GET", key) ---@type string|false
local owed = stored and math.max(struct.unpack("d", stored) - now, 0) or 0

local room = limit * interval - owed
if cost > room then
    local retry = cost > limit * interval and -1 or ceil((cost - room) / 1e6)
    return { 1, limit, floor(room / interval), retry, ceil(owed / 1e6) }
end
local reset = ceil((owed + cost) / 1e6)
redis.call("SET", key, struct.pack("d", now + owed + cost), "EX", reset)
return { 0, limit, floor((room - cost) / interval), -1, reset }
