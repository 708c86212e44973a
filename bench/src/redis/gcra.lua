-- The peer: the least that a script can do to decide one request, as GCRA on Redis's clock.
local interval, tolerance = tonumber(ARGV[1]), tonumber(ARGV[2])
local time = redis.call('TIME')
local now = time[1] * 1e6 + time[2]
local due = math.max(tonumber(redis.call('GET', KEYS[1])) or now, now) + interval
if due - now > tolerance then return 0 end
redis.call('SET', KEYS[1], string.format('%d', due), 'PX', string.format('%d', (due - now) / 1000 + 1))
return 1
