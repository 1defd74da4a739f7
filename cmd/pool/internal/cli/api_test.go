package cli

import (
	"fmt"
	"io"
	"os"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// apiSession is pool api with its stdin held open.
type apiSession struct {
	*process
	in io.WriteCloser
}

func (d *desk) api(flags ...string) apiSession {
	p := d.command(append([]string{"api"}, flags...)...)
	in, err := p.StdinPipe()
	require.NoError(d.t, err)
	return apiSession{p.begin(), in}
}

// call waits for an answer that begins with the text.
func (s apiSession) call(id int, method, params, answer string) {
	s.t.Helper()
	_, err := fmt.Fprintf(s.in, `{"jsonrpc": "2.0", "id": %d, "method": %q, "params": %s}`+"\n", id, method, params)
	require.NoError(s.t, err)
	s.await(&s.stdout, fmt.Sprintf(`"id":%d,%s`, id, answer))
}

const sleeperParams = `{"worker": {"command": ["sleep", "600"]}}`

func TestTheAPIOutlivesCtrlCAndStopsItsNodesOnTerm(t *testing.T) {
	l := newLab(t)
	s := l.api()
	s.call(1, "start", sleeperParams, `"result"`)
	s.signal(os.Interrupt)
	s.call(2, "start", sleeperParams, `"result"`)
	assert.Len(t, l.nodes(), 2)
	s.signal(syscall.SIGTERM)
	assert.Empty(t, s.exits(0).stderr.String())
	assert.Empty(t, l.nodes())
}

func TestTheAPIFollowsEditsAndTellsItsClientOfABadOne(t *testing.T) {
	l := newLab(t)
	l.write("pool.yaml", l.yamlOf(1, "a"))
	s := l.api()
	s.call(1, "start", sleeperParams, `"result"`)
	l.replace("pool.yaml", "hosts: [")
	s.await(&s.stdout, `"level":"warn","text":"`+noticeOfBadEdit)
	l.replace("pool.yaml", l.yamlOf(1, "b")+"workers: {added: {command: [sleep, 600]}}")
	s.await(&s.stdout, noticeOfRecovery)
	s.call(2, "start", `{"base": "added"}`, `"result":{"nodes":[{"id":"b:`)

	require.NoError(t, s.in.Close())
	s.exits(0)
	l.awaitPlaced("")
}

func TestTheAPIKeepsJobsOnTheHostsThatItWasGiven(t *testing.T) {
	l := newLab(t)
	l.pool("start", "--host", "a", "--exclusive", "--", "sleep", "600")
	l.api("-H", "a").call(1, "submit", `{"worker": {"command": "true"}}`, `"result"`)
	l.pool("wait", l.pool("submit", "--", "true"))
	assert.Contains(t, l.pool("jobs"), "1 waiting")
}

func TestTheAPISaysOnBothStreamsWhyItCannotBegin(t *testing.T) {
	p := newDesk(t).api().exits(exitUsage)
	assert.Contains(t, p.stdout.String(), `{"jsonrpc":"2.0","id":null,"error":`)
	assert.Contains(t, p.stdout.String(), `"kind":"config"`)
	assert.Contains(t, p.stderr.String(), "pool init")
}
