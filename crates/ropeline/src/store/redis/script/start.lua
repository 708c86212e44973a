-- Opens the script, which is these files joined. `batch.rs` describes its input.
--
-- Redis runs a script from the top on every call, and making all its functions cost an eighth of a lone
-- request's time there. So the input says which parts a batch needs, and the others are skipped.

if #KEYS == 0 then return '' end

local floor, min, max = math.floor, math.min, math.max
local call, pack, unpack_bytes, format = redis.call, struct.pack, struct.unpack, string.format

local VERSION, MAX_USED, MAX_TIME, DAY = 1, 1e15, 8e15, 86400e6
local BUCKET, FIXED_WINDOW, SLIDING_COUNTER, SLIDING_LOG = 1, 2, 3, 4
local LOOK, CHECK, REFUSED, ADJUST, ADJUST_AT, REPORT, RELEASE, RESET = 0, 1, 2, 3, 4, 5, 6, 7

local now, grace, has_corrections, algorithms, counter_fields, request_fields = unpack(cmsgpack.unpack(ARGV[1]))
if now < 0 then
  local time = call('TIME')
  now = time[1] * 1e6 + time[2]
end

-- Each algorithm's file replaces its `true` in `algorithms` with its methods. They take a counter: `period`,
-- `count` (N), its `time`, and its usage at that time as `units` and `rest`. An admitted cost adds to `units`.
--
--   used(counter, since)               ages usage that was stored at `since`, and gives it, rounded up
--   lifetime(counter)                  the microseconds until nothing is used, or a little more
--   charge(counter, amount, at)        adds usage that may overdraw; `at` is when it was admitted, if not now
--   refund(counter, amount, from, to)  takes back the newest usage, or only that of a span of time

