package cli

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestPortMappingsDefaultToTheSamePort(t *testing.T) {
	for text, want := range map[string]portMapping{
		"6006": {6006, 6006}, "80:6006": {80, 6006}, "80:auto": {80, 0}, "auto:6006": {0, 6006}, "0:6006": {0, 6006}, "auto": {0, 0},
	} {
		got, err := parsePortMapping(text)
		require.NoError(t, err)
		assert.Equal(t, want, got, text)
	}
	for _, text := range []string{"", "0", "65536", ":80", "80:", "0.0.0.0:80:80"} {
		_, err := parsePortMapping(text)
		assert.Error(t, err, text)
	}
}

func TestAForwardLeadsFromLoopbackToTheNodesHost(t *testing.T) {
	l := newLab(t)
	// The lab's hosts are this machine, so a server of the test's stands in for the worker's.
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "hello") }))
	defer server.Close()
	port := strconv.Itoa(server.Listener.Addr().(*net.TCPAddr).Port)
	greeting := func(announcement string) string {
		address := regexp.MustCompile(`127\.0\.0\.1:\d+`).FindString(announcement)
		require.NotEmpty(t, address)
		response, err := server.Client().Get("http://" + address)
		require.NoError(t, err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		return string(body)
	}

	assert.Contains(t, l.fails(exitRunFailed, "run", "--forward", port, "--", "true"), "choose another local port")
	assert.Empty(t, l.nodes("--all"))

	run := l.command("run", "--forward", "auto:"+port, "--", "sleep", "600").begin()
	run.await(&run.stderr, "leads to")
	assert.Equal(t, "hello", greeting(run.stderr.String()))

	id := l.liveIDs()[0]
	forward := l.command("forward", id, "auto:"+port).begin()
	forward.await(&forward.stdout, "\n")
	assert.Equal(t, "hello", greeting(forward.stdout.String()))
	l.pool("stop", id)
	forward.exits(0)
	assert.Contains(t, run.exits(128+15).stderr.String(), "ended: stop")
}
