//go:build linux

package server_test

import (
	"crypto/sha256"
	"fmt"
	"io"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/fakehost"
	"github.com/pool/pool/sshpool/internal/fleettest"
)

const workFolders = fleettest.Ledger + "/work"

// shipping is a start of one node with the files "one" and "two", which hold their names.
type shipping struct {
	*client
	reserved wire.ReserveArgs
	args     wire.PutArgs
}

func (c *client) reserveForFiles() shipping {
	s := shipping{client: c, reserved: reservation(1)}
	require.Empty(c.t, call(c, wire.Reserve, s.reserved).Refusal)
	s.args = wire.PutArgs{ForNode: true, Token: s.reserved.Claims[0].Token}
	for _, name := range []string{"one", "two"} {
		blob := wire.Blob{Hash: fmt.Sprintf("%x", sha256.Sum256([]byte(name))), Size: int64(len(name))}
		s.args.Blobs, s.args.Files = append(s.args.Blobs, blob), append(s.args.Files, wire.File{Path: name, Mode: 0o600, Blob: blob})
	}
	return s
}

func (s shipping) send(content string) error {
	defer synctest.Wait()
	return s.master.Hosts()[0].Put(s.t.Context(), s.args, io.NopCloser(strings.NewReader(content)))
}

// commit checks that the node has its files.
func (s shipping) commit() record.Node {
	args := commitOf(s.reserved)
	args.Spec.Files = s.args.Files
	reply := call(s.client, wire.Commit, args)
	require.Len(s.t, reply.Nodes, 1)
	node := reply.Nodes[0]
	assert.True(s.t, node.Status.WasReady)
	assert.Equal(s.t, map[string]string{node.Workdir + "/one": "one", node.Workdir + "/two": "two"}, s.host.Files(node.Workdir))
	return node
}

func (s shipping) killAgents() {
	for _, p := range s.host.Processes() {
		if p.Role == fakehost.Agent {
			p.Signal(syscall.SIGKILL)
		}
	}
	synctest.Wait()
}

func TestANodeTakesTheFolderThatWasFilledWhileItsFilesArrived(t *testing.T) {
	onHost(t, 1, func(t *testing.T, c *client) {
		s := c.reserveForFiles()
		require.NoError(t, s.send("onetwo"))
		require.Len(t, c.host.Files(workFolders), 2)
		c.host.Delete(fleettest.Ledger + "/cache")
		call(c, wire.Stop, stopOf(s.commit()))
		synctest.Wait()
		assert.Len(t, c.host.Files(workFolders), 2)
	})
}

func TestANodeFillsItsOwnFolderIfTheDraftIsGone(t *testing.T) {
	onHost(t, 1, func(t *testing.T, c *client) {
		s := c.reserveForFiles()
		require.NoError(t, s.send("onetwo"))
		c.host.Delete(workFolders)
		s.commit()
	})
}

func TestNoDraftOutlastsAStartThatCameToNothing(t *testing.T) {
	for name, end := range map[string]func(s shipping){
		"a file changed": func(s shipping) { require.Error(s.t, s.send("one222")) },
		"called off": func(s shipping) {
			require.NoError(s.t, s.send("onetwo"))
			call(s.client, wire.Abort, wire.AbortArgs{Tokens: tokensOf(s.reserved)})
		},
		"its node was stopped before it was whole": func(s shipping) {
			stalled, rest := io.Pipe()
			s.t.Cleanup(func() { _ = rest.Close() })
			s.args.Files[0].Blob = wire.Blob{Hash: "empty"}
			s.host.Put(map[string]string{fleettest.Ledger + "/cache/empty": ""})
			go func() { _ = s.master.Hosts()[0].Put(s.t.Context(), s.args, stalled) }()
			synctest.Wait()
			node := call(s.client, wire.Commit, commitOf(s.reserved)).Nodes[0]
			require.Len(s.t, s.host.Files(workFolders), 1)
			call(s.client, wire.Stop, stopOf(node))
		},
		"the master left": func(s shipping) {
			require.NoError(s.t, s.send("onetwo"))
			s.master.Close()
		},
	} {
		t.Run(name, func(t *testing.T) {
			onHost(t, 1, func(t *testing.T, c *client) {
				end(c.reserveForFiles())
				time.Sleep(time.Second)
				assert.Empty(t, c.host.Files(workFolders))
			})
		})
	}
}

func TestTheDraftOfAKilledAgentGoesWithACleanOrInTime(t *testing.T) {
	for name, tidy := range map[string]func(c *client){
		"clean": func(c *client) { call(c, wire.Clean, wire.CleanArgs{Owner: "somebody else"}) },
		"time":  func(*client) { time.Sleep(3 * time.Hour) },
	} {
		t.Run(name, func(t *testing.T) {
			onHost(t, 1, func(t *testing.T, c *client) {
				s := c.reserveForFiles()
				require.NoError(t, s.send("onetwo"))
				s.killAgents()
				next := c.another()
				again := next.reserveForFiles()
				require.NoError(t, again.send("onetwo"))
				node := again.commit()
				call(next, wire.Stop, stopOf(node))
				require.Len(t, c.host.Files(workFolders), 4)
				tidy(next)
				assert.Equal(t, c.host.Files(node.Workdir), c.host.Files(workFolders))
				assert.Len(t, c.host.Files(workFolders), 2)
			})
		})
	}
}
