package api

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pool/pool/elastic"
	"github.com/pool/pool/sshpool"
)

func hasty(keys object) object {
	return object{"base": "sleeper", "worker": keys, "interval": "20ms", "idle_timeout": "1ms"}
}

func TestAutoscaleFollowsTheClientsQueueAndStopsOnlyWhatThatRetires(t *testing.T) {
	c := newClient(t)
	c.answer("demand", object{"waiting": []object{{"cpu": 2}}})
	c.answer("retire", object{"retired": false})
	ended := c.begin("autoscale", hasty(nil))
	scaler := object{"call": c.hears("demand", "call")["call"]}
	c.hears("log", "started node")
	node := c.live()[0]
	status := call[struct{ Nodes []elastic.NodeStatus }](c, "scaler", scaler)
	assert.Equal(t, 2, status.Nodes[0].Node.Resources.CPU)

	c.answer("demand", object{"joined": object{string(node): object{}}})
	c.hears("retire", string(node))
	c.answer("demand", nil)
	c.hears("failure", "the answer to demand is null")
	c.answer("demand", object{"joined": object{string(node): object{"bussy": true}}})
	c.hears("failure", "bussy")
	assert.Len(t, c.live(), 1)

	c.answer("retire", object{"retired": true})
	c.answer("demand", object{"joined": object{string(node): object{}}})
	c.await("the node is gone", func() bool { return len(c.live()) == 0 })

	c.answer("demand", object{"min_nodes": 2, "anonymous": true})
	call[any](c, "wake", scaler)
	c.await("two nodes run", func() bool { return len(c.live()) == 2 })
	assert.True(t, call[bool](c, "cancel", scaler))
	assertKind(t, "cancelled", ended())
	assert.Empty(t, c.live())
}

func TestAutoscaleEndsIfNoHostCouldHoldTheWorkerButNotForOneRequest(t *testing.T) {
	c := newClient(t)
	c.answer("demand", object{"waiting": []object{{"cpu": 64}}})
	ended := c.begin("autoscale", hasty(object{"memory": "1T"}))
	c.hears("failure", `"cpu":64`)
	c.answer("demand", object{"min_nodes": 1})
	assertKind(t, "unsatisfiable", ended())
}

func TestAutoscaleAdoptsAndLeavesNodesWithNoLease(t *testing.T) {
	c := newClient(t)
	c.answer("demand", object{"min_nodes": 1, "anonymous": true})
	first := c.begin("autoscale", hasty(object{"lease": "none"}))
	c.hears("log", "started node")
	before := c.live()
	c.begin("autoscale", hasty(object{"lease": "none"}))
	assertKind(t, "superseded", first())

	require.NoError(t, c.leave())
	assert.Equal(t, before, c.live())
}

func TestTheEndOfTheInputStopsAScalersNodesAndTheirLeader(t *testing.T) {
	c := newClient(t)
	c.answer("demand", object{"min_nodes": 1, "anonymous": true})
	params := hasty(object{"leader": "sleeper"})
	params["name"], params["fresh"] = "follower", true
	c.begin("autoscale", params)
	c.hears("log", "started node")
	require.Len(t, c.live(), 2)
	require.NoError(t, c.leave())
	assert.Empty(t, c.live())
}

func TestAutoscaleCordonsANodeOnADrainingHostIfTheClientCan(t *testing.T) {
	c := newClient(t)
	c.answer("demand", object{"min_nodes": 1})
	params := hasty(nil)
	params["cordon"] = true
	c.begin("autoscale", params)
	c.hears("log", "started node")
	node := string(c.live()[0])
	c.answer("demand", object{"min_nodes": 1, "joined": object{node: object{"busy": true}}})
	require.NoError(t, c.observer.Drain(t.Context(), sshpool.DrainOptions{}, node[:1]))
	assert.Equal(t, node, c.hears("cordon", "node")["node"])
}

func TestAFreshAutoscaleWaitsForNoSilentHostToBeginOrToEnd(t *testing.T) {
	c := newClient(t)
	require.NoError(t, c.lab.Hang("b"))
	c.answer("demand", object{"min_nodes": 1, "anonymous": true})
	params := hasty(nil)
	params["fresh"] = true
	c.begin("autoscale", params)
	c.hears("log", "started node a:")
	require.NoError(t, c.leave())
	require.NoError(t, c.lab.Up("b"))
	assert.Empty(t, c.live())
}
