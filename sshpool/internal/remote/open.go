package remote

import (
	"context"

	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/transport"
)

// Opener is the one way in which a master reaches a host.
type Opener interface {
	// Open starts an agent, and returns the stream to it once it has greeted.
	Open(ctx context.Context, opening Opening) (transport.Stream, error)
}

// Opening is one request for an agent.
type Opening struct {
	Destination transport.Destination
	Args        wire.OpenArgs
	// LoggedIn is called when the host has accepted the login.
	LoggedIn func()
}
