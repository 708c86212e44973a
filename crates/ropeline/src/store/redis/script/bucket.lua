-- Both buckets. The level is `units` and `rest` parts of 1/W unit, and N such parts drain each microsecond.
local function bucket()
  local function lower(level, units, rest)
    units, rest = level.units - units, level.rest - rest
    if rest < 0 then units, rest = units - 1, rest + level.period end
    if units < 0 then units, rest = 0, 0 end
    level.units, level.rest = units, rest
  end

  local function advance(level, since)
    lower(level, mul_div(level.time - since, level.count, level.period))
  end

  return {
    advance = advance,

    used = function(counter)
      return counter.rest > 0 and counter.units + 1 or counter.units
    end,

    charge = function(counter, amount)
      local units = counter.units + amount
      if units < MAX_USED then counter.units = units else counter.units, counter.rest = MAX_USED, 0 end
    end,

    refund = function(counter, amount)
      lower(counter, amount, 0)
    end,

    -- Takes back what has not yet drained of a charge that left the level at `units` and `rest`.
    release = function(counter, amount, at, units, rest)
      local held = { period = counter.period, count = counter.count, time = counter.time, units = units, rest = rest }
      advance(held, min(at, counter.time))
      if held.units < amount then lower(counter, held.units, held.rest) else lower(counter, amount, 0) end
    end,

    lifetime = function(counter)
      return (counter.units * counter.period + counter.rest) / counter.count
    end,
  }
end

