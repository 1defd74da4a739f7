package rpc

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pool/pool/internal/bubble"
)

// peer is the far end of a Conn that has the methods echo, block, cancel, fail and ask.
type peer struct {
	*testing.T
	in     *io.PipeWriter
	out    *io.PipeReader
	lines  *bufio.Reader
	served chan error
}

func withPeer(t *testing.T, test func(p *peer)) {
	bubble.Test(t, func(t *testing.T) {
		input, in := io.Pipe()
		out, output := io.Pipe()
		p := &peer{T: t, in: in, out: out, lines: bufio.NewReader(out), served: make(chan error, 1)}
		conn := New(output)
		ctx, cancel := context.WithCancel(t.Context())
		go func() { p.served <- conn.Serve(ctx, nil, input, handlerOf(conn)) }()
		test(p)
		_, _ = in.Close(), out.Close()
		synctest.Wait()
		cancel()
		conn.Wait()
		_ = conn.Close(t.Context())
	})
}

func handlerOf(conn *Conn) Handler {
	return func(ctx context.Context, call Call) (any, error) {
		switch call.Method {
		case "block":
			<-ctx.Done()
			return nil, &Error{Code: 1, Message: "cancelled"}
		case "cancel":
			var ids []ID
			err := json.Unmarshal(call.Params, &ids)
			return conn.Cancel(ids[0]), err
		case "fail":
			return nil, errors.New("broken")
		case "ask":
			return conn.Ask(ctx, "question", call.Params)
		}
		return call.Params, nil
	}
}

func (p *peer) say(lines ...string) {
	_, err := io.WriteString(p.in, strings.Join(lines, "\n")+"\n")
	require.NoError(p, err)
}

func (p *peer) line() string {
	line, err := p.lines.ReadString('\n')
	require.NoError(p, err)
	return line
}

func (p *peer) hears(members string) {
	p.Helper()
	assert.JSONEq(p, `{"jsonrpc": "2.0", `+members+`}`, p.line())
}

func (p *peer) hearsError(id ID, code int, text string) {
	p.Helper()
	var m message
	require.NoError(p, json.Unmarshal([]byte(p.line()), &m))
	require.NotNil(p, m.Error)
	assert.Equal(p, id, m.ID)
	assert.Equal(p, code, m.Error.Code)
	assert.Contains(p, m.Error.Message, text)
}

func request(id, method, params string) string {
	return fmt.Sprintf(`{"jsonrpc": "2.0", "id": %s, "method": %q, "params": %s}`, id, method, params)
}

func TestCallsRunSideBySideAndCanBeCancelledAtOnce(t *testing.T) {
	withPeer(t, func(p *peer) {
		p.say(request(`"é"`, "block", "[]"), request("2", "echo", `["x"]`))
		p.hears(`"id": 2, "result": ["x"]`)
		p.say(request(`"é"`, "echo", "[]"))
		p.hearsError(unknownID, CodeInvalid, "is in use")
		p.say(`{"jsonrpc": "2.0", "method": "cancel", "params": ["\u00e9"]}`)
		p.hearsError(`"é"`, 1, "cancelled")
		p.say(request("3", "cancel", `["é"]`))
		p.hears(`"id": 3, "result": false`)

		p.say(request("4", "block", "[]"), `{"jsonrpc": "2.0", "method": "cancel", "params": [4]}`)
		p.hearsError("4", 1, "cancelled")
	})
}

func TestABadMessageCostsOnlyItself(t *testing.T) {
	withPeer(t, func(p *peer) {
		p.say(request("0", "block", "[]"))
		for _, bad := range []struct {
			line string
			id   ID
			code int
			text string
		}{
			{"hello", unknownID, CodeParse, "not JSON"},
			{`{"id": 7, "params": NaN}`, "7", CodeParse, "not JSON"},
			{request("7", "echo", "[\"\xff\"]"), "7", CodeParse, "not UTF-8"},
			{request("7", "echo", strings.Repeat("[", 1<<20)), "7", CodeParse, "not JSON"},
			{request("7", "echo", `["`+strings.Repeat("x", MaxMessage)+`"]`), "7", CodeInvalid, "limit of 32 MiB"},
			{request("{}", "echo", "[]"), unknownID, CodeInvalid, "an id is a string or a number"},
			{`{"id": 7, "method": "echo"}`, "7", CodeInvalid, `"jsonrpc": "2.0"`},
			{`{"jsonrpc": "2.0", "id": 7}`, "7", CodeInvalid, `"method"`},
			{`{"jsonrpc": "2.0", "id": 7, "method": 5}`, "7", CodeInvalid, "not JSON-RPC"},
			{"5", unknownID, CodeInvalid, "not JSON-RPC"},
			{"[]", unknownID, CodeInvalid, "a batch holds"},
			{"[1,", unknownID, CodeParse, "not JSON"},
			{request("7", "fail", "[]"), "7", CodeInternal, "broken"},
		} {
			p.say(bad.line)
			p.hearsError(bad.id, bad.code, bad.text)
		}
		p.say(request("1", "cancel", "[0]"))
		assert.Contains(p, p.line()+p.line(), `"id":1,"result":true`)
	})
}

func TestLinesAsOtherSystemsWriteThemAreRead(t *testing.T) {
	withPeer(t, func(p *peer) {
		p.say("\uFEFF"+request("1", "echo", "[1]")+"\r", "", " \r")
		p.hears(`"id": 1, "result": [1]`)
		_, _ = io.WriteString(p.in, `{"jsonrpc": "2.0", "id": 12345678901234567890, "method": "echo"}`)
		require.NoError(p, p.in.Close())
		assert.Contains(p, p.line(), `"id":12345678901234567890,"result":null`)
		assert.NoError(p, <-p.served)
	})
}

func TestABatchIsAnsweredAsOne(t *testing.T) {
	withPeer(t, func(p *peer) {
		const notification = `{"jsonrpc": "2.0", "method": "echo"}`
		p.say("["+notification+"]", "["+request("1", "block", "[]")+","+notification+","+request("2", "cancel", "[1]")+"]")
		assert.JSONEq(p, `[{"jsonrpc": "2.0", "id": 1, "error": {"code": 1, "message": "cancelled"}}, {"jsonrpc": "2.0", "id": 2, "result": true}]`, p.line())
	})
}

func TestAQuestionEndsWithItsAnswerABrokenOneOrTheInput(t *testing.T) {
	withPeer(t, func(p *peer) {
		p.say(request("1", "ask", "[5]"))
		p.hears(`"id": "pool-1", "method": "question", "params": [5]`)
		p.say(`{"jsonrpc": "2.0", "id": "pool-0", "result": "late"}`, `{"jsonrpc": "2.0", "id": "pool-1", "result": null}`)
		p.hears(`"id": 1, "result": null`)

		p.say(request("2", "ask", "[]"))
		p.line()
		p.say(`{"jsonrpc": "2.0", "id": "pool-2", "result": NaN}`)
		both := p.line() + p.line()
		assert.Contains(p, both, `"id":2,"error":{"code":-32700`)
		assert.Contains(p, both, `"id":null,"error":{"code":-32700`)

		p.say(request("3", "ask", "[]"))
		p.line()
		require.NoError(p, p.in.Close())
		p.hearsError("3", CodeInternal, "has gone")
	})
}

func TestAPeerMayWriteEverythingBeforeItReads(t *testing.T) {
	withPeer(t, func(p *peer) {
		for i := range 4 * backlog {
			p.say("bad", request(fmt.Sprint(i), "echo", "[]"))
		}
		results := 0
		for range 8 * backlog {
			results += strings.Count(p.line(), "result")
		}
		assert.Equal(p, 4*backlog, results)
	})
}

func TestServingEndsWhenThePeerCanNoLongerHear(t *testing.T) {
	withPeer(t, func(p *peer) {
		require.NoError(p, p.out.Close())
		p.say(request("1", "echo", "[]"))
		assert.ErrorIs(p, <-p.served, io.ErrClosedPipe)
	})
}
