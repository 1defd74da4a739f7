package main

// Redis runs a script as one step, which is all that the queue's safety rests on. Each script may be
// repeated, as after a lost answer. They go by Redis's clock, so the hosts' need not agree.
//
// A session is one run of a worker. Once it has been silent for too long its task is given back, and
// nothing that it says counts any more.

// keys are those of every script. Only the first two are for users.
var keys = []any{"todo", "done", "pool:doing", "pool:sessions", "pool:deadlines", "pool:lastbusy", "pool:closed"}

const prelude = `
local todo, done = KEYS[1], KEYS[2] -- lists of commands, and of results
local doing, sessions, deadlines, lastBusy = KEYS[3], KEYS[4], KEYS[5], KEYS[6] -- hashes by node
local closed = KEYS[7] -- the set of nodes that get no more tasks
local node, session, silence = ARGV[1], ARGV[2], ARGV[3]

local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

local function drop(node)
	local task = redis.call('HGET', doing, node)
	if task then redis.call('LPUSH', todo, task) end
	for _, hash in ipairs({doing, sessions, deadlines, lastBusy}) do redis.call('HDEL', hash, node) end
end

local function renew()
	if redis.call('HGET', sessions, node) ~= session then return false end
	redis.call('HSET', deadlines, node, now + silence)
	return true
end
`

// The scripts of a worker.
const (
	joinScript = `
if not renew() then
	drop(node)
	redis.call('HSET', sessions, node, session)
	renew()
end
return 1`

	renewScript = `
if not renew() then return redis.error_reply('DROPPED') end
return 1`

	// A task moves from the list to its node and is never only in the worker's memory.
	takeScript = `
if not renew() then return redis.error_reply('DROPPED') end
local task = redis.call('HGET', doing, node)
if not task and redis.call('SISMEMBER', closed, node) == 0 then
	task = redis.call('LPOP', todo)
	if task then redis.call('HSET', doing, node, task) end
end
return task`

	finishScript = `
if not renew() then return redis.error_reply('DROPPED') end
if redis.call('HDEL', doing, node) == 1 then
	redis.call('RPUSH', done, ARGV[4])
	redis.call('HSET', lastBusy, node, now)
end
return 1`

	leaveScript = `
if renew() then drop(node) end
return 1`
)

// The scripts of the master.
const (
	// It returns the number that wait, and for each node: its id, whether it is busy, and the
	// milliseconds since it last was, or -1.
	demandScript = `
local joined = {}
for _, node in ipairs(redis.call('HKEYS', deadlines)) do
	if tonumber(redis.call('HGET', deadlines, node)) < now then
		drop(node)
	else
		local last = redis.call('HGET', lastBusy, node)
		table.insert(joined, node)
		table.insert(joined, redis.call('HEXISTS', doing, node))
		table.insert(joined, last and math.max(now - last, 0) or -1)
	end
end
return {redis.call('LLEN', todo), joined}`

	retireScript = `
if redis.call('HEXISTS', doing, node) == 1 then return 0 end
redis.call('SADD', closed, node)
return 1`

	cordonScript = `return redis.call('SADD', closed, node)`
	reopenScript = `return redis.call('SREM', closed, node)`
)
