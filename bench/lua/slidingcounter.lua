-- ARGV: limit window [quantity]. The value is a window's number, the count before it and its own.
local key, ceil = KEYS[1], math.ceil ---@type string, function
local limit = tonumber(ARGV[1]) --[[@as integer]]
local window = tonumber(ARGV[2]) --[[@as number]]
local quantity = tonumber(ARGV[3] or 1) --[[@as integer]]

local time = redis.call("TIME") ---@type string[]
local now = time[1] + time[2] / 1e6
local number = math.floor(now / window)
local left = (number + 1) * window - now
local previous, current = 0, 0
local stored = redis.call("GET", key) ---@type string|false
if stored then
    local stored_number, older, newer = struct.unpack("ddd", stored)
    if stored_number == number then
        previous, current = older, newer
    elseif stored_number == number - 1 then
        previous = newer
    end
end

local used, room = ceil(previous * left / window) + current, limit - quantity
if used > room then
    local retry = -1
    if current <= room then
        retry = ceil(left - (room - current) * window / previous)
    elseif room >= 0 then
        retry = ceil(left + window - room * window / current)
    end
    local reset = current > 0 and left + window or previous > 0 and left or 0
    return { 1, limit, math.max(limit - used, 0), retry, ceil(reset) }
end
local reset = ceil(left + window)
redis.call("SET", key, struct.pack("ddd", number, previous, current + quantity), "EX", reset)
return { 0, limit, room - used, -1, reset }
