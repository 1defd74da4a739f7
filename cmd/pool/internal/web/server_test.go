package web

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pool/pool/sshpool"
)

func TestAHundredViewersCostOneLook(t *testing.T) {
	s := newSite(t, busyLab(), time.Hour)
	var viewers sync.WaitGroup
	for range 100 {
		viewers.Go(func() {
			for _, path := range paths() {
				assert.Contains(t, s.get(t, path), "gpu01")
			}
		})
	}
	viewers.Wait()
	assert.EqualValues(t, 1, s.looks.Load())
}

func TestTheJSONIsTheStatusWithoutWhatIsPrivate(t *testing.T) {
	s := newSite(t, busyLab(), time.Hour)
	for _, path := range paths() {
		assert.NotContains(t, s.get(t, path), "private", path)
	}
	var got sshpool.Status
	require.NoError(t, json.Unmarshal([]byte(s.get(t, "/api/status")), &got))
	assert.Equal(t, busyLab().Hosts[0].GPUs, got.Hosts[0].GPUs)
	assert.Equal(t, busyLab().Hosts[0].Nodes[0].Resources, got.Hosts[0].Nodes[0].Resources)
	assert.Equal(t, busyLab(), *s.status.Load(), "the caller's status is left alone")
}

func TestItOnlyReads(t *testing.T) {
	s := newSite(t, busyLab(), time.Hour)
	for _, path := range paths() {
		for _, method := range []string{http.MethodPost, http.MethodPut, http.MethodDelete} {
			code, _ := s.ask(t, method, "", path)
			assert.Equal(t, http.StatusMethodNotAllowed, code, "%s %s", method, path)
		}
	}
}

func TestItAnswersOnlyToItsOwnNames(t *testing.T) {
	s := newSite(t, busyLab(), time.Hour, "pool.test")
	for name, want := range map[string]int{
		"localhost:8000": http.StatusOK, "[::1]:8000": http.StatusOK, "127.0.0.2": http.StatusOK, "Pool.Test.:80": http.StatusOK,
		"other.test": http.StatusForbidden, "localhost.other.test": http.StatusForbidden, "127.0.0.1.other.test:80": http.StatusForbidden,
	} {
		for _, path := range paths() {
			code, _ := s.ask(t, http.MethodGet, name, path)
			assert.Equal(t, want, code, name+path)
		}
	}
}

func TestAFailedLookEndsItWithThatError(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	failure := errors.New("closed")
	results := []error{nil, failure}
	server := Server{Interval: time.Millisecond, Logger: slog.New(slog.DiscardHandler)}
	server.Status = func(context.Context) (_ sshpool.Status, err error) {
		err, results = results[0], results[1:]
		return busyLab(), err
	}
	assert.ErrorIs(t, server.Serve(t.Context(), listener), failure)
}
