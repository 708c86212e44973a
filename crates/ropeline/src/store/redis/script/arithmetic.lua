-- Exact arithmetic in Lua's doubles, which hold every integer up to 2^53.

local floor, min, max = math.floor, math.min, math.max
local call, pack, unpack_bytes, format = redis.call, struct.pack, struct.unpack, string.format

local VERSION, MAX_USED, MAX_TIME, DAY = 1, 1e15, 8e15, 86400e6

-- The quotient and remainder of a × b / period, for b below 2^50. A quotient past 2^53 is approximate,
-- and above any usage.
local function mul_div(a, b, period)
  local product = a * b
  if product < 2 ^ 52 then
    local rest = product % period
    return (product - rest) / period, rest
  end
  -- Long multiplication by seven bits of b at a time: a period has at most 45.
  local small, whole, rest = a % period, 0, 0
  for shift = 49, 0, -7 do
    local part = rest * 128 + small * (floor(b / 2 ^ shift) % 128)
    rest = part % period
    whole = whole * 128 + (part - rest) / period
  end
  return (a - small) / period * b + whole, rest
end

-- Each algorithm is a function that makes its methods, so that a call pays only for those it uses.
-- A method takes a counter: `period`, `count` (N), its `time`, and its usage at that time.
--
--   advance(counter, since)            ages usage that was stored at an earlier time
--   used(counter)                      the usage, rounded up
--   charge(counter, amount, at)        adds usage; `at` is when it was admitted, if not now
--   refund(counter, amount, from, to)  takes back the newest usage, or only that of a span of time
--   lifetime(counter)                  the microseconds until nothing is used, or a little more

