-- A `concurrent` limit is a sorted set of the slots' ids, each scored by the time at which it lapses. `used` is the
-- number that have not lapsed. `changes` has the new time of each slot that this run took or renewed, and `false` for
-- each that it freed.
local slots = algorithms[SLOTS] and {}
if slots then
  algorithms[SLOTS] = slots
  local loaded, moment = {}, format('%d', now)
  -- How many more lapsed slots this run may drop, beyond one for each that it writes.
  local drops_left = 1000

  -- The probe does not try these commands, because only a policy with slots needs them. So the first that is
  -- refused is named here, and no other is run after it.
  local function try(command, ...)
    if slots.failure then return end
    local reply = redis.pcall(command, ...)
    if type(reply) ~= 'table' then return reply end
    if command ~= 'ZCOUNT' or not reply.err:find('WRONGTYPE', 1, true) then
      -- The name follows the error's code, because a log line may be cut short.
      slots.failure = { err = (reply.err:gsub(' ', ' from ' .. command .. ', for a `concurrent` limit or a ticket: ', 1)) }
    end
  end

  function slots.load(set, key)
    local held = try('ZCOUNT', key, '(' .. moment, '+inf')
    set.key, set.used, set.replaces, set.changes = key, held or 0, not held, {}
    loaded[#loaded + 1] = set
    return ABSENT
  end

  function slots.holds(set, id)
    local lapses_at = set.changes[id]
    if lapses_at == nil and set.used > 0 and not set.replaces then lapses_at = try('ZSCORE', set.key, id) end
    return lapses_at and (tonumber(lapses_at) or 0) > now
  end

  local function drop_lapsed(set, written)
    local lapsed = min(try('ZCOUNT', set.key, '-inf', moment) or 0, written + drops_left)
    if lapsed == 0 then return end
    try('ZREMRANGEBYRANK', set.key, '0', format('%d', lapsed - 1))
    drops_left = drops_left - max(lapsed - written, 0)
  end

  local function save(set)
    local key, written, life = set.key, 0, 0
    if set.replaces then try('DEL', key) end
    for id, lapses_at in pairs(set.changes) do
      if lapses_at then
        try('ZADD', key, format('%d', lapses_at), id)
        written, life = written + 1, max(life, lapses_at - now)
      else
        try('ZREM', key, id)
      end
    end
    -- The expiry is only ever put off, because an earlier slot may have a longer lease. It is set even after a
    -- failure, so that no key stays for good.
    local left = call('PTTL', key)
    if left == -1 or written > 0 and left >= 0 then
      local milliseconds = floor((written > 0 and life or set.period) / 1000) + grace
      if left < milliseconds then call('PEXPIRE', key, format('%d', milliseconds)) end
    end
    if written > 0 then drop_lapsed(set, written) end
    set.changed = false
  end

  -- Writes every set, and returns the error reply if any command has failed in this run.
  function slots.save_all()
    for _, set in ipairs(loaded) do
      if not slots.failure then save(set) end
    end
    return slots.failure
  end
end

