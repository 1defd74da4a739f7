package cli

import (
	"io"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAPortAloneIsOnLoopback(t *testing.T) {
	for text, want := range map[string]string{
		"8000": "127.0.0.1:8000", "auto": "127.0.0.1:0", ":8000": ":8000", "[::1]:auto": "[::1]:0", "head:80": "head:80",
	} {
		got, err := parseListenAddress(text)
		require.NoError(t, err)
		assert.Equal(t, want, got, text)
	}
	for _, text := range []string{"", "head", "head:", "::1", "65536"} {
		_, err := parseListenAddress(text)
		assert.Error(t, err, text)
	}
}

func TestServeShowsNodesAsTheyComeButNotTheirCommands(t *testing.T) {
	l := newLab(t)
	serve := l.command("serve", "--listen", "auto", "--interval", "50ms").begin()
	serve.await(&serve.stdout, "\n")
	url := strings.TrimSpace(serve.stdout.String())
	require.Regexp(t, `^http://127\.0\.0\.1:\d+/$`, url)
	get := func(t require.TestingT, path string) string {
		response, err := http.Get(url + path)
		require.NoError(t, err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		return string(body)
	}

	id := l.pool("start", "--gpu", "1", "--name", "train", "--", "sh", "-c", "sleep 600", "private-argument")
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		assert.Regexp(t, `pool_nodes{.*host="a",owner="tester",state="running",worker="train"} 1`, get(t, "metrics"))
	}, deadline, poll)
	require.Contains(t, l.pool("status", "--json"), "private-argument")
	for _, path := range []string{"", "api/status"} {
		assert.Contains(t, get(t, path), id)
		assert.NotContains(t, get(t, path), "private-argument")
	}

	assert.Contains(t, l.fails(1, "serve", "--listen", url[len("http://"):len(url)-1]), "choose another with --listen")
	serve.signal(syscall.SIGINT)
	serve.exits(0)
}
