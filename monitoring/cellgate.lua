-- Feeds CL.STATS to redis_exporter's -script option. prometheus.yml names the results.
--
-- The exporter takes no result from a script that fails or returns an integer, so this one catches
-- errors and returns only strings.

-- Other scripts' results land in the same metric.
local PREFIX = "cellgate:"

---@type (string|number)[]|{err: string}
local stats = redis.pcall("CL.STATS")
if stats.err then
    return { PREFIX .. "up", "0" }
end

---@type string[]
local reply = { PREFIX .. "up", "1" }
for at = 1, #stats, 2 do
    local name, value = stats[at], stats[at + 1]
    -- tostring keeps 14 digits, and the digest has up to 15.
    local text = string.format("%d", value)
    if string.find(name, "^rule:scale:") then
        text = text .. "e-3"
    end
    reply[at + 2], reply[at + 3] = PREFIX .. name, text
end
return reply
