package api

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"os"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pool/pool/cmd/pool/internal/rpc"
	"github.com/pool/pool/deploy"
	"github.com/pool/pool/elastic"
	"github.com/pool/pool/sshpool"
	"github.com/pool/pool/sshpool/sshpooltest"
)

// patience leaves time for the agent's first build on a busy machine.
const patience = 3 * time.Minute

func TestMain(m *testing.M) {
	_ = os.Setenv("POOL_HASH_CACHE", "none")
	os.Exit(m.Run())
}

type object = map[string]any

// client speaks to a Server whose hosts are a and b, of two CPUs each.
type client struct {
	*testing.T
	lab  *sshpooltest.Lab
	conn *rpc.Conn
	in   io.WriteCloser
	// served waits for the Server's end.
	served func() error
	// observer is another master.
	observer *sshpool.Pool

	mu sync.Mutex
	// heard has the params of the Server's messages, by method. answers has what to say to its requests.
	heard   map[string][]json.RawMessage
	answers map[string]any
}

func newClient(t *testing.T) *client {
	if runtime.GOOS != "linux" {
		t.Skip("a host has to run Linux")
	}
	t.Parallel()
	lab, err := sshpooltest.New(sshpool.Host{Name: "a", CPU: 2, Memory: elastic.GiB}, sshpool.Host{Name: "b", CPU: 2, Memory: elastic.GiB})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, lab.Close()) })
	config := lab.Config()
	// A call that waits for a silent host then fails its test.
	config.SSH.Timeout = 2 * patience
	config.Workers = map[string]deploy.Worker{
		"sleeper": {Name: "sleeper", Command: []string{"sleep", "600"}, NoLoginShell: true, Lease: time.Hour},
	}
	open := func() *sshpool.Pool {
		pool, err := sshpool.New(config)
		require.NoError(t, err)
		t.Cleanup(func() { assert.NoError(t, pool.Close()) })
		return pool
	}
	input, in := io.Pipe()
	out, output := io.Pipe()
	c := &client{T: t, lab: lab, conn: rpc.New(in), in: in, observer: open(), heard: map[string][]json.RawMessage{}, answers: object{}}
	server := New(output, slog.LevelInfo)
	config.Logger = server.Logger()
	options := Options{Pool: open(), Config: func() sshpool.Config { return config }, Version: "v1"}
	ended := make(chan error, 1)
	go func() {
		ended <- server.Serve(context.WithoutCancel(t.Context()), input, options)
		_ = output.Close()
	}()
	go func() {
		_ = c.conn.Serve(t.Context(), nil, out, c.hear)
		_, _ = io.Copy(io.Discard, out)
	}()
	c.served = sync.OnceValue(func() error { return <-ended })
	t.Cleanup(func() { _ = c.leave() })
	return c
}

func (c *client) hear(_ context.Context, call rpc.Call) (any, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.heard[call.Method] = append(c.heard[call.Method], call.Params)
	return c.answers[call.Method], nil
}

func (c *client) answer(method string, with any) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.answers[method] = with
}

// hears waits for a message whose params hold the text, and returns them.
func (c *client) hears(method, text string) (params object) {
	c.Helper()
	c.await(method+" says "+text, func() bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		for _, each := range c.heard[method] {
			if bytes.Contains(each, []byte(text)) {
				return json.Unmarshal(each, &params) == nil
			}
		}
		return false
	})
	return params
}

func (c *client) await(what string, holds func() bool) {
	c.Helper()
	require.Eventually(c, holds, patience, 10*time.Millisecond, what)
}

// leave ends the input, and waits for the Server.
func (c *client) leave() error {
	_ = c.in.Close()
	return c.served()
}

func (c *client) try(method string, params any) (json.RawMessage, error) {
	ctx, cancel := context.WithTimeout(c.Context(), patience)
	defer cancel()
	return c.conn.Ask(ctx, method, params)
}

// begin returns a function that waits for the call's error.
func (c *client) begin(method string, params any) func() error {
	ended := make(chan error, 1)
	go func() {
		_, err := c.try(method, params)
		ended <- err
	}()
	return func() error { return <-ended }
}

func call[T any](c *client, method string, params any) (result T) {
	c.Helper()
	text, err := c.try(method, params)
	require.NoError(c, err)
	require.NoError(c, json.Unmarshal(text, &result))
	return result
}

func (c *client) start(keys object) elastic.Node {
	c.Helper()
	return call[struct{ Nodes []elastic.Node }](c, "start", object{"base": "sleeper", "worker": keys}).Nodes[0]
}

func (c *client) live() (ids []elastic.NodeID) {
	nodes, err := c.observer.Nodes(c.Context(), sshpool.Filter{})
	assert.NoError(c, err)
	for _, node := range nodes {
		ids = append(ids, node.ID)
	}
	return ids
}

func assertKind(t testing.TB, kind string, err error) {
	t.Helper()
	var answered *rpc.Error
	require.ErrorAs(t, err, &answered)
	assert.Equal(t, kind, answered.Data.(object)["kind"], answered.Message)
}
