-- A kind of state is one file, and mirrors the same kind in package algorithm. The file
-- defines a function of (count, period, capacity, grain, isQueue, extras), which returns a
-- limit. A script thus builds only the kinds that it uses.
--
-- A limit is a table with its count, period and capacity, and these:
--
--   step(state, now, cost, mode, least, keepsRate, k)
--     decides a cost. It returns the new state or nil if nothing is to be saved, the state's
--     expiry, the time that it used, and the verdict: retry, remaining, refill and detail.
--       * remaining is negative in an overdraft.
--       * detail is a queue's delay, the cost in a counter's current window, the expiry
--         of a log's oldest entry, or the count of the holder of places.
--       * If less than least is in use, it records nothing, and retry is BEHIND. For a log,
--         a negative least is the expiry of an entry that must be there.
--       * A bucket takes on the limit's rate unless keepsRate is set.
--
--   amenders()
--     returns a table of the functions that only amendments need. The first two return the
--     new state and its expiry, or nothing if nothing is to be saved.
--       * refund(state, amount, at, remaining, refill) gives back cost that was recorded at
--         a time, with that verdict.
--       * report(state, cost, at) records cost as of an earlier time.
--       * ranFaster(state, since) says whether usage has returned faster than the limit's
--         rate at any time since then. Only a bucket has it.
--
--   size
--     is the length of a state that is read whole. Such a state is a string that starts with
--     its format and the time of its last change, or false for a key that has used nothing.
--
--   isState(value) and encode(state)
--     are for places, which are read whole but vary in size. They have no amenders.
--
--   load(key) and save(state)
--     take the place of size for a log, which is read and written in ranges.
--
-- A step never uses a time before the state's last change, so time never runs backwards.

-- These are the values of algorithm.Kind, plus one.
local BUCKET = 1
local WINDOW = 2
local COUNTER = 3
local LOG = 4
local PLACES = 5

local kinds = { false, false, false, false, false }

--include bucket
--include window
--include counter
--include log
--include places
