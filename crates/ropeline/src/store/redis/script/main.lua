-- Runs a batch of requests: reads each counter once, admits and charges in order, and writes last.
--
-- Time stands still during a call, so whatever the algorithm, a request needs only each counter's usage
-- rounded up. The reply is what was read, from which `batch.rs` works out the same verdicts and all the
-- figures. That file also describes the input.

if #KEYS == 0 then return '' end

local ALGORITHMS = { bucket, fixed_window, sliding_counter, sliding_log }
local LOOK, CHECK, REFUSED, ADJUST, ADJUST_AT, REPORT, RELEASE, RESET = 0, 1, 2, 3, 4, 5, 6, 7
local COUNTER_FIELDS, REQUEST_FIELDS, CLAIM_FIELDS = 3, 4, 5
local STATE, STATE_BYTES = '<BI7I7I7', 22
local UNUSED = '\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0'
local LONGEST_LIFE = 3650 * DAY

local input = cmsgpack.unpack(ARGV[1])
local now, grace = input[1], input[2]
if now < 0 then
  local time = call('TIME')
  now = time[1] * 1e6 + time[2]
end
local counters, reply, cursor = {}, { pack('<I7', now) }, 3

-- Read. Anything that is not a valid counter counts as unused, and is replaced.

local made, values = {}, call('MGET', unpack(KEYS))
for index = 1, #KEYS do
  local kind, bytes = input[cursor], values[index]
  local algorithm = made[kind]
  if not algorithm then
    algorithm = ALGORITHMS[kind]()
    made[kind] = algorithm
  end
  local counter = {
    algorithm = algorithm, period = input[cursor + 1], count = input[cursor + 2],
    time = now, units = 0, rest = 0, used = 0, owed = 0,
  }
  local found = UNUSED
  if algorithm.load then
    counter.key = KEYS[index]
    algorithm.load(counter, now)
    counter.used = algorithm.used(counter)
  elseif bytes and #bytes == STATE_BYTES then
    local version, time, units, rest = unpack_bytes(STATE, bytes)
    local most_rest = algorithm.release and counter.period - 1 or MAX_USED
    if version == VERSION and time <= MAX_TIME and units <= MAX_USED and rest <= most_rest then
      found, counter.units, counter.rest = bytes, units, rest
      if time < now then algorithm.advance(counter, time) else counter.time = time end
      counter.used = algorithm.used(counter)
    end
  end
  counters[index], reply[index + 1], cursor = counter, found, cursor + COUNTER_FIELDS
end

-- Decide.

-- Admitted costs add up in `owed`, and reach the algorithm once.
local function charge_owed(counter)
  if counter.owed > 0 then
    counter.algorithm.charge(counter, counter.owed)
    counter.owed, counter.changed = 0, true
  end
end

-- All or nothing, as in `settle.rs`. Returns whether anything was charged.
local function check(first, last, allowed)
  local full_shadows, charged
  for claim = first, last, CLAIM_FIELDS do
    local capacity = input[claim + 2]
    if capacity == 0 or counters[input[claim]].used + input[claim + 1] > capacity then
      local shadow_rule = input[claim + 3]
      if shadow_rule == 0 then
        allowed = false
      else
        full_shadows = full_shadows or {}
        full_shadows[shadow_rule] = true
      end
    end
  end
  for claim = first, last, CLAIM_FIELDS do
    local counter, cost, counts_denied = counters[input[claim]], input[claim + 1], input[claim + 4] == 1
    if counts_denied then
      cost = min(cost, 2 * input[claim + 2] - counter.used)
    elseif not allowed or full_shadows and full_shadows[input[claim + 3]] then
      cost = 0
    end
    if cost > 0 then counter.used, counter.owed, charged = counter.used + cost, counter.owed + cost, true end
  end
  return charged
end

local function correct(action, claim, at, units, rest)
  local counter, amount = counters[input[claim]], input[claim + 1]
  local algorithm = counter.algorithm
  charge_owed(counter)
  if action == RESET then
    if algorithm.clear then algorithm.clear(counter) else counter.units, counter.rest = 0, 0 end
  elseif amount == 0 then
    return
  elseif action == RELEASE and algorithm.release then
    algorithm.release(counter, amount, at, units, rest)
  elseif action == RELEASE then
    algorithm.refund(counter, amount, at, at + 1)
  elseif amount > 0 then
    algorithm.charge(counter, amount, action == REPORT and at)
  elseif action == ADJUST_AT then
    algorithm.refund(counter, -amount, at, at + 1000)
  else
    algorithm.refund(counter, -amount)
  end
  counter.used, counter.changed = algorithm.used(counter), true
end

local input_end = #input
while cursor <= input_end do
  local action, repeats, has_log = input[cursor], input[cursor + 1], input[cursor + 2] == 1
  local first = cursor + REQUEST_FIELDS
  local last = first + (input[cursor + 3] - 1) * CLAIM_FIELDS
  cursor = last + CLAIM_FIELDS
  if action >= ADJUST then
    for claim = first, last, CLAIM_FIELDS do
      correct(action, claim, input[cursor], input[cursor + 1], input[cursor + 2])
    end
    cursor = cursor + 3
  elseif has_log then
    for claim = first, last, CLAIM_FIELDS do
      local counter = counters[input[claim]]
      if counter.algorithm.outline then
        charge_owed(counter)
        reply[#reply + 1] = counter.algorithm.outline(counter, input[claim + 1], input[claim + 2])
      end
    end
  end
  if action == CHECK or action == REFUSED then
    for _ = 1, repeats do
      if not check(first, last, action == CHECK) then break end
    end
  end
end

-- Write. Redis refuses a script for want of memory, or as a replica, only at its first write.

for index = 1, #KEYS do
  local counter, key = counters[index], KEYS[index]
  local algorithm, changed = counter.algorithm, counter.changed
  if counter.owed > 0 then
    algorithm.charge(counter, counter.owed)
    changed = true
  end
  if changed or counter.damaged or (values[index] or counter.exists) and call('PTTL', key) == -1 then
    if counter.used == 0 or counter.damaged then
      call('DEL', key)
    else
      local life = algorithm.lifetime(counter) + counter.time - now
      local milliseconds = format('%d', (life < LONGEST_LIFE and life or LONGEST_LIFE) / 1000 + grace)
      if algorithm.save then
        algorithm.save(counter, milliseconds)
      else
        call('SET', key, pack(STATE, VERSION, counter.time, counter.units, counter.rest), 'PX', milliseconds)
      end
    end
  end
end

return table.concat(reply)
