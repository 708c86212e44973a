-- The refunds that a sliding log's entries do not show, because too many running totals would have to be
-- rewritten. They stand in a string of bounded size beside the log, which `docs/reference/redis-format.md` describes.
--
-- The string starts with a copy of one entry, its anchor. A unit's depth is the number of units that were
-- charged after it, up to the anchor. Each span then gives a range of depths, from `near` to `far`, and the sum
-- of the units refunded in it and in all nearer spans. If only part of a span was refunded, that counts as its
-- oldest part, so that no room comes back early.
local late_refunds = algorithms[SLIDING_LOG] and {}
if late_refunds then
  local ANCHOR_BYTES, SPAN, SPAN_BYTES, MOST_SPANS = 15, '<I7I7I7', 21, 500

  local function span(bytes, number)
    return unpack_bytes(SPAN, bytes, ANCHOR_BYTES + (number - 1) * SPAN_BYTES + 1)
  end

  function late_refunds.is_well_formed(bytes)
    local length = #bytes - ANCHOR_BYTES
    return length > 0 and length % SPAN_BYTES == 0 and length <= MOST_SPANS * SPAN_BYTES
  end

  -- Returns the refunded units that lie nearer than `depth`.
  function late_refunds.nearer_than(bytes, depth)
    local low, high, before = 0, floor(#bytes / SPAN_BYTES) + 1, 0
    while high - low > 1 do
      local middle = floor((low + high) / 2)
      if span(bytes, middle) < depth then low = middle else high = middle end
    end
    if low == 0 then return 0 end
    if low > 1 then before = select(3, span(bytes, low - 1)) end
    local _, far, sum = span(bytes, low)
    return min(depth, max(before, sum - max(far - depth, 0)))
  end

  -- Returns the string with a new `anchor`, which is `shift` units after the old one, and with up to `amount`
  -- more units refunded between the depths `from` and `to`, nearest first. What lies beyond `deepest` has
  -- expired, and is dropped.
  function late_refunds.add(bytes, anchor, shift, deepest, amount, from, to)
    local nears, fars, sums, count = {}, {}, { [0] = 0 }, 0

    local function push(near, far, units)
      if far > deepest then far, units = deepest, units - (far - deepest) end
      if units <= 0 then return end
      local sum = sums[count] + units
      -- Two spans that touch and are wholly refunded become one.
      if not (fars[count] == near and sum - sums[count - 1] == far - nears[count]) then
        count = count + 1
        nears[count] = near
      end
      fars[count], sums[count] = far, sum
    end

    local function refund_gap(near, far)
      near = max(near, from)
      local taken = min(amount, min(far, to) - near)
      if taken > 0 then
        push(near, near + taken, taken)
        amount = amount - taken
      end
    end

    local previous_far, previous_sum = 0, 0
    for number = 1, floor(#bytes / SPAN_BYTES) do
      local near, far, sum = span(bytes, number)
      local units = sum - previous_sum
      near, far = near + shift, far + shift
      if near < previous_far or units <= 0 or units > far - near then break end
      if far > from and previous_far < to then
        refund_gap(previous_far, near)
        local taken = max(min(amount, far - near - units, min(far, to) - max(near, from)), 0)
        units, amount = units + taken, amount - taken
      end
      push(near, far, units)
      previous_far, previous_sum = far, sum
    end
    refund_gap(previous_far, to)

    -- To stay within the bound, the two that are closest together become one.
    while count > MOST_SPANS do
      local closest = 1
      for number = 2, count - 1 do
        if fars[number + 1] - nears[number] < fars[closest + 1] - nears[closest] then closest = number end
      end
      table.remove(nears, closest + 1)
      table.remove(fars, closest)
      table.remove(sums, closest)
      count = count - 1
    end

    local parts = { anchor }
    for number = 1, count do parts[number + 1] = pack(SPAN, nears[number], fars[number], sums[number]) end
    return table.concat(parts)
  end
end

