package sshpool

import (
	"context"
	"io"
	"net"

	"github.com/pool/pool/elastic"
	"github.com/pool/pool/sshpool/internal/attach"
)

// LogOptions say where a node's output goes.
type LogOptions struct {
	// Follow goes on until the node has ended, across lost connections.
	Follow bool
	// Tail, unless nil, begins with the last so many lines, of both streams together.
	Tail *int
	// Stdout and Stderr get the worker's streams, byte for byte. Nil discards one.
	// The output of setup and teardown, and pool's own notes, are on Stderr.
	Stdout, Stderr io.Writer
}

// Logs copies a node's output, also after the node has ended. Where the log lacks some, it
// logs a warning that says how much and why.
func (p *Pool) Logs(ctx context.Context, id elastic.NodeID, options LogOptions) error {
	handle, err := p.handle(id)
	if err != nil {
		return err
	}
	if options.Tail != nil && *options.Tail < 0 {
		return mistake("a number of lines cannot be negative")
	}
	to := attach.Streams{Stdout: options.Stdout, Stderr: options.Stderr}
	return public(attach.Log(ctx, p.fleet, handle, to, attach.LogOptions{Tail: options.Tail, Follow: options.Follow}))
}

// Copy brings a file or a folder from a node's host, also after the node has ended. A relative
// path starts in the node's workdir. It treats dest as cp -r does: the copy goes into it if it is
// a folder or ends in a slash, and else becomes it; "results/." is a folder's contents. It follows
// your own links there, and never one that a host sent. It logs what it replaced.
//
// It resumes after a lost connection. If some entries cannot be copied, it copies the rest and the
// error names them. A path that is not there gives an [io/fs.ErrNotExist].
func (p *Pool) Copy(ctx context.Context, id elastic.NodeID, path, dest string) error {
	handle, err := p.handle(id)
	if err != nil {
		return err
	}
	if dest == "" {
		return mistake("a copy needs a destination")
	}
	return public(attach.Copy(ctx, p.fleet, handle, path, dest))
}

// Forward leads each of the listener's connections to a port on the node's host; 0 is the
// node's own. It returns nil when the node ends, and closes the listener.
func (p *Pool) Forward(ctx context.Context, listener net.Listener, id elastic.NodeID, port int) error {
	handle, err := p.handle(id)
	if err == nil && (port < 0 || port > 65535) {
		err = mistake("%d is not a port", port)
	}
	if err != nil {
		_ = listener.Close()
		return err
	}
	return public(attach.Forward(ctx, p.fleet, listener, handle, port))
}
