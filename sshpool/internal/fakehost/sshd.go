//go:build linux

package fakehost

import (
	"context"
	"crypto/ed25519"
	"io"
	"net"

	"golang.org/x/crypto/ssh"

	"github.com/pool/pool/sshpool/internal/transport"
)

// Key is the one that the host presents.
func (h *Host) Key() ssh.PublicKey { return h.signer().PublicKey() }

func (h *Host) signer() ssh.Signer {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.key
}

// ChangeKey gives the host a new key. Its connections stay.
func (h *Host) ChangeKey() {
	_, private, _ := ed25519.GenerateKey(nil) // Neither fails with the system's randomness.
	key, _ := ssh.NewSignerFromKey(private)
	h.mu.Lock()
	defer h.mu.Unlock()
	h.key = key
}

// logIn has the real SSH client check the host's key and log in, which takes no time on the fake clock.
// The agent's bytes then go by a connection of their own, which is not encrypted.
func (l *Link) logIn(ctx context.Context, dest transport.Destination) error {
	if dest.KnownHosts == "" {
		return nil
	}
	session, err := l.dialer.Open(ctx, dest, "true")
	if err != nil {
		return err
	}
	return session.Close()
}

func (l *Lab) dialSSHD(address string) (io.ReadWriteCloser, error) {
	name, _, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	client, server := connect(nil, nil, 0)
	l.running.Go(func() { l.hosts[name].serveLogin(server) })
	return client, nil
}

// serveLogin admits anyone, and agrees to any command without running it.
func (h *Host) serveLogin(conn net.Conn) {
	defer conn.Close()
	key := h.signer()
	config := &ssh.ServerConfig{
		Config:          ssh.Config{KeyExchanges: []string{ssh.KeyExchangeCurve25519}},
		NoClientAuth:    true,
		AuthLogCallback: func(ssh.ConnMetadata, string, error) { h.lab.OnLogin(h, key.PublicKey()) },
	}
	config.AddHostKey(key)
	_, sessions, _, err := ssh.NewServerConn(conn, config)
	if err != nil {
		return
	}
	for session := range sessions {
		_, requests, err := session.Accept()
		if err != nil {
			return
		}
		for request := range requests {
			_ = request.Reply(true, nil)
		}
	}
}
