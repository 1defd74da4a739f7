package transport

import (
	"bytes"
	"context"
	"crypto/rand"
	"io"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pool/pool/internal/sshdlab"
)

func TestAStreamCarriesEveryByteBothWays(t *testing.T) {
	bothTransports(t, func(t *testing.T, f *fixture) {
		stream := f.open(f.dest(f.Start(sshdlab.Options{})), "cat")
		sent := make([]byte, 4<<20)
		_, _ = rand.Read(sent)
		copy(sent, "\n~.\n")
		var wg sync.WaitGroup
		defer wg.Wait()
		wg.Go(func() { _, _ = stream.Write(sent) })
		got := make([]byte, len(sent))
		_, err := io.ReadFull(stream, got)
		require.NoError(t, err)
		assert.True(t, bytes.Equal(sent, got))
	})
}

func TestDiagnosisIsTheEndOfStderrAlone(t *testing.T) {
	bothTransports(t, func(t *testing.T, f *fixture) {
		s := f.Start(sshdlab.Options{Config: []string{"Banner " + f.write("banner", "Authorised users only\n")}})
		stream := f.open(f.dest(s), `printf 'no \033such file' >&2; exit 127`)
		_, err := io.ReadAll(stream)
		require.NoError(t, err)
		assert.Equal(t, "no such file", stream.Diagnosis())

		stream = f.open(f.dest(s), `seq 100000 >&2`)
		_, err = io.ReadAll(stream)
		require.NoError(t, err)
		assert.True(t, strings.HasSuffix(stream.Diagnosis(), "\n100000"))
		assert.LessOrEqual(t, len(stream.Diagnosis()), tailSize)
	})
}

func TestTheContextBoundsOnlyTheOpening(t *testing.T) {
	bothTransports(t, func(t *testing.T, f *fixture) {
		ctx, cancel := context.WithCancel(t.Context())
		stream, err := f.dialer.Open(ctx, f.dest(f.Start(sshdlab.Options{})), "cat")
		require.NoError(t, err)
		cancel()
		echoes(t, stream)

		silent := f.Silent()
		ctx, cancel = context.WithCancel(t.Context())
		done := make(chan error)
		go func() {
			_, err := f.dialer.Open(ctx, f.at(silent.Host, silent.Port), "true")
			done <- err
		}()
		eventually(t, func() bool { return silent.Accepted() == 1 })
		cancel()
		require.ErrorIs(t, <-done, context.Canceled)
	})
}

// closeUnblocks requires Close to end a blocked Read and a blocked Write.
func closeUnblocks(t *testing.T, stream Stream, closer io.Closer) {
	t.Helper()
	var wg sync.WaitGroup
	wg.Go(func() { _, _ = io.Copy(io.Discard, stream) })
	wg.Go(func() { _, _ = io.Copy(stream, rand.Reader) })
	require.NoError(t, closer.Close())
	wg.Wait()
}

func TestCloseUnblocksAStreamToASilentHost(t *testing.T) {
	bothTransports(t, func(t *testing.T, f *fixture) {
		p := f.Proxy(f.Start(sshdlab.Options{}))
		stream := f.open(f.at(p.Host, p.Port), "cat")
		echoes(t, stream)
		p.Silence()
		closeUnblocks(t, stream, stream)
	})
}

func TestClosingTheDialerEndsItsStreamsAndRefusesMore(t *testing.T) {
	bothTransports(t, func(t *testing.T, f *fixture) {
		dest := f.dest(f.Start(sshdlab.Options{}))
		closeUnblocks(t, f.open(dest, "cat"), f.dialer)
		require.ErrorIs(t, f.fails(dest, StepConnect), ErrClosed)
	})
}

func TestAFailureToConnectNamesItsCause(t *testing.T) {
	bothTransports(t, func(t *testing.T, f *fixture) {
		s := f.Start(sshdlab.Options{})
		p := f.Proxy(s)
		s.Stop()
		assert.Equal(t, "connection refused; check that sshd listens on "+s.Addr(), f.fails(f.dest(s), StepConnect).Error())
		assert.EqualError(t, f.fails(f.at(p.Host, p.Port), StepConnect).Err, "connection closed by the server")

		silent := f.Silent()
		dest := f.at(silent.Host, silent.Port)
		dest.Timeout = 500 * time.Millisecond
		assert.EqualError(t, f.fails(dest, StepConnect).Err, "no answer within 500ms")

		// No resolver sends a query for a name with an empty label.
		assert.Contains(t, f.fails(f.at("no..such", 22), StepName).Error(), "cannot resolve no..such")
	})
}

func TestAServerThatWasTooBusyIsTriedAgain(t *testing.T) {
	bothTransports(t, func(t *testing.T, f *fixture) {
		p := f.Proxy(f.Start(sshdlab.Options{}))
		p.CutAfter(sshdlab.ToClient, 0)
		f.works(f.at(p.Host, p.Port))
		assert.Equal(t, 2, p.Accepted())
	})
}

func TestALinkCutAtAnyPointIsNoRefusal(t *testing.T) {
	f := newFixture(t)
	p := f.Proxy(f.Start(sshdlab.Options{}))
	dest := f.at(p.Host, p.Port)
	f.works(dest)
	for n := range int(p.Passed(sshdlab.ToClient)) / 50 {
		p.CutAfter(sshdlab.ToClient, 50*n)
		if _, err := f.run(dest, "true"); err != nil {
			require.False(t, asError(StepConnect, err).refused, "after %d bytes: %v", 50*n, err)
		}
	}
}

func TestNamesThatAShellOrSSHWouldInterpretAreRefused(t *testing.T) {
	bothTransports(t, func(t *testing.T, f *fixture) {
		dest := f.configured("x", "ProxyCommand false %h %r")
		for _, name := range []string{"-v", "a;b", "a b", "$(true)", "a\nb"} {
			dest.Hostname = name
			assert.Contains(t, f.fails(dest, StepConfig).Error(), "is not a host name")
		}
		dest.Hostname, dest.User = "x", "a`true`"
		assert.Contains(t, f.fails(dest, StepConfig).Error(), "is not a user name")
	})
}

func TestServersOfAllSorts(t *testing.T) {
	for name, options := range map[string]sshdlab.Options{
		"IPv6":                  {Host: "::1"},
		"Dropbear":              {Dropbear: true},
		"no forwarding or sftp": {Config: []string{"AllowTcpForwarding no", "MaxSessions 1"}},
	} {
		t.Run(name, func(t *testing.T) {
			bothTransports(t, func(_ *testing.T, f *fixture) { f.works(f.dest(f.Start(options))) })
		})
	}
}

func TestAServerThatAllowsNoSessionFailsAtThatStep(t *testing.T) {
	bothTransports(t, func(_ *testing.T, f *fixture) {
		f.fails(f.dest(f.Start(sshdlab.Options{Config: []string{"MaxSessions 0"}})), StepSession)
	})
}

func TestWhatIsTriedIsLoggedAtDebugLevel(t *testing.T) {
	f := newFixture(t)
	var log bytes.Buffer
	f.useDialer(Options{Logger: slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug}))})
	s := f.Start(sshdlab.Options{})
	f.works(f.dest(s))
	assert.Contains(t, log.String(), "address="+s.Addr())
	assert.Contains(t, log.String(), "key="+f.KeyFile)
	assert.NotContains(t, log.String(), "INFO")
}
