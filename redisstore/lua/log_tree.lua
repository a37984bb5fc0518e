-- This part of log.lua is the refund tree, which lets a refund far back in the log leave the
-- totals behind it alone.
--
-- Such a refund is added to the log's base, which lowers the cost through every entry.
-- The tree gives that back to the entries before it: the cost through entry i is its
-- stored total, plus the refunds noted after i, less the base.
--
-- It is a Fenwick tree of suffix sums. The node of entry i has the number j = origin +
-- i + 1, and holds the refunds of the lowbit(j) entries from i on. A sum reads, and a
-- refund changes, one node for each bit of j at most. No sum reads the nodes of earlier
-- entries, so those go with their entries, and origin counts them. From top on, all are 0.
local WRAP = 2 ^ 48 -- Totals and nodes are kept modulo this.
local ORIGINS = 2 ^ 30
local ENTRY_BYTES = 16
local NODE_BYTES = 8

-- refundTree opens the tree of a log that has room for size entries.
local function refundTree(key, size, origin, top)
  local tree = { origin = origin, top = top }
  local start = size * ENTRY_BYTES
  local loaded = {}

  -- span is the number of entries whose refunds node i holds.
  local function span(i)
    local j = origin + i + 1
    return bit.band(j, -j)
  end

  local function readNodes(from, to)
    if from >= to then
      return ''
    end
    return call('GETRANGE', key, digits(start + from * NODE_BYTES), digits(start + to * NODE_BYTES - 1))
  end

  local function node(i)
    if not loaded[i] then
      loaded[i] = read('<d', readNodes(i, i + 1))
    end
    return loaded[i]
  end

  -- after is the sum of the refunds noted after entry i.
  function tree.after(i)
    local sum = 0
    i = i + 1
    while i < tree.top do
      sum = (sum + node(i)) % WRAP
      i = i + span(i)
    end
    return sum
  end

  -- note writes a refund from entry i into the tree.
  function tree.note(i, amount)
    tree.top = math.max(tree.top, i + 1)
    while i >= 0 do
      loaded[i] = (node(i) + amount) % WRAP
      call('SETRANGE', key, digits(start + i * NODE_BYTES), pack('<d', loaded[i]))
      i = i - span(i)
    end
  end

  -- moved returns the tree of the entries from head on in a log of another size, and its nodes.
  function tree.moved(head, newSize)
    return refundTree(key, newSize, (origin + head) % ORIGINS, tree.top - head), readNodes(head, tree.top)
  end

  -- fold returns the entries from head on with totals that need no tree, and without the empty ones.
  function tree.fold(entries, head, base)
    local nodes = readNodes(head, tree.top)
    local refundedFrom = {}
    for i = tree.top - 1, head, -1 do
      local own = read('<d', nodes, (i - head) * NODE_BYTES + 1)
      local later = refundedFrom[i + span(i)] or 0
      refundedFrom[i] = (own + later) % WRAP
    end

    local kept = {}
    local totalBefore = base
    for position = 1, #entries, ENTRY_BYTES do
      local i = head + (position - 1) / ENTRY_BYTES
      local expiry, total = read('<dd', entries, position)
      local refundedAfter = refundedFrom[i + 1] or 0
      total = (total + refundedAfter) % WRAP
      if total ~= totalBefore then
        kept[#kept + 1] = pack('<dd', expiry, total)
        totalBefore = total
      end
    end
    return table.concat(kept)
  end

  return tree
end
