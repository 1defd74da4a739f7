package wire

import (
	"bytes"
	"encoding/base64"
	"encoding/gob"
	"io"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/yamux"
)

// Greeting is what the agent prints when it starts. All before it is the login shell's noise.
const Greeting = "\npool-agent-ready\n"

// OpenVariable carries OpenArgs in the agent's environment, so that the first snapshot comes
// with the greeting and costs no round trip.
const OpenVariable = "POOL_AGENT_OPEN"

// Pack writes the arguments in characters that no shell treats specially.
func (a OpenArgs) Pack() string {
	var packed bytes.Buffer
	_ = gob.NewEncoder(&packed).Encode(a)
	return base64.RawURLEncoding.EncodeToString(packed.Bytes())
}

// UnpackOpenArgs is the reverse of Pack.
func UnpackOpenArgs(packed string) (OpenArgs, error) {
	var args OpenArgs
	err := gob.NewDecoder(base64.NewDecoder(base64.RawURLEncoding, strings.NewReader(packed))).Decode(&args)
	return args, err
}

// Poll is the longest that the agent holds a call which waits for something. The master
// calls again, so that even a wait of days is made of calls with deadlines.
const Poll = 5 * time.Second

// Muxing is the yamux set-up of both ends.
func Muxing() *yamux.Config {
	config := yamux.DefaultConfig()
	config.LogOutput = io.Discard
	config.AcceptBacklog = 1024
	// The master pings by its own timeout. A stream may stay half closed, and a
	// slow link may stall a write, for as long as the connection lives.
	config.EnableKeepAlive = false
	config.ConnectionWriteTimeout = time.Hour
	config.StreamCloseTimeout = 0
	config.StreamOpenTimeout = 0
	// Well above the 2 MiB of OpenSSH, so that ours is never what limits a transfer.
	config.MaxStreamWindowSize = 8 << 20
	return config
}

// Splice copies both ways, passing on each side's end of input, and then closes both.
// A yamux stream's Close ends only its writing, which is what a half close needs.
func Splice(a, b io.ReadWriteCloser) {
	pass := func(dst, src io.ReadWriteCloser) {
		_, err := io.Copy(dst, src)
		if stream, ok := src.(*yamux.Stream); ok && stream.Session().IsClosed() {
			// A stream whose connection is lost reads as if it had ended. A reset tells the difference.
			err = yamux.ErrSessionShutdown
			if tcp, ok := dst.(*net.TCPConn); ok {
				_ = tcp.SetLinger(0)
			}
		}
		if half, ok := dst.(interface{ CloseWrite() error }); ok && err == nil {
			_ = half.CloseWrite()
			return
		}
		_ = dst.Close()
		if err != nil {
			Abandon(src)
			Abandon(dst)
		}
	}
	var back sync.WaitGroup
	back.Go(func() { pass(a, b) })
	pass(b, a)
	back.Wait()
	_ = a.Close()
	_ = b.Close()
}

// Abandon closes a stream and unblocks whoever reads or writes it.
func Abandon(stream io.Closer) {
	if timed, ok := stream.(interface{ SetDeadline(time.Time) error }); ok {
		_ = timed.SetDeadline(time.Unix(1, 0))
	}
	_ = stream.Close()
}
