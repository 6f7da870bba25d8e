-- ARGV: limit window [quantity]. The usual sorted set: one member for each unit, scored by its time.
local key = KEYS[1] ---@type string
local limit = tonumber(ARGV[1]) --[[@as integer]]
local window = ARGV[2] * 1000 ---@type integer
local quantity = tonumber(ARGV[3] or 1) --[[@as integer]]

local time = redis.call("TIME") ---@type string[]
local now = time[1] * 1000 + math.floor(time[2] / 1000)
redis.call("ZREMRANGEBYSCORE", key, "-inf", now - window)
local used = redis.call("ZCARD", key) ---@type integer

if used + quantity > limit then
    ---@param rank integer|string
    ---@return integer
    local function seconds_until_free(rank)
        local charged_at = redis.call("ZRANGE", key, rank, rank, "WITHSCORES")[2]
        return math.ceil((charged_at + window - now) / 1000)
    end
    local retry = quantity > limit and -1 or seconds_until_free(used + quantity - limit - 1)
    return { 1, limit, limit - used, retry, used > 0 and seconds_until_free("-1") or 0 }
end
for unit = used + 1, used + quantity do
    redis.call("ZADD", key, now, struct.pack("dI4", now, unit))
end
redis.call("EXPIRE", key, ARGV[2])
return { 0, limit, limit - used - quantity, -1, window / 1000 }
