package sshpooltest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"
)

// exitGrace is how long a closing server lets commands end by themselves, as an agent does
// when its connection has gone.
const exitGrace = 2 * time.Second

// server is one host's sshd.
type server struct {
	addr        *net.TCPAddr
	hostKey     ssh.PublicKey
	config      *ssh.ServerConfig
	account     string
	home, state string
	gate        gate

	// commands outlive their connection, as under sshd, but not the server.
	commands     context.Context //nolint:containedctx // It is the server's lifetime.
	killCommands context.CancelFunc
	wg           sync.WaitGroup

	// changing is held for the whole of a change that a Lab makes.
	changing sync.Mutex

	mu     sync.Mutex
	hangUp func() // nil while down
	closed bool
}

func startServer(account, home, state string, clientKey ssh.PublicKey) (*server, error) {
	_, hostKey, err := newKey()
	if err != nil {
		return nil, err
	}
	s := &server{addr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}, hostKey: hostKey.PublicKey(), account: account, home: home, state: state}
	s.config = &ssh.ServerConfig{
		PublicKeyCallback: func(_ ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
			if !bytes.Equal(key.Marshal(), clientKey.Marshal()) {
				return nil, errors.New("not the lab's key")
			}
			return &ssh.Permissions{}, nil
		},
	}
	s.config.AddHostKey(hostKey)
	s.commands, s.killCommands = context.WithCancel(context.Background())
	return s, s.up()
}

// marker is in the environment of every command of this host, and of no other process.
func (s *server) marker() string { return "SSHPOOLTEST_HOST=" + s.home }

func (s *server) up() error {
	s.gate.open()
	return s.listen()
}

func (s *server) hang() error {
	s.gate.shut()
	return s.listen()
}

func (s *server) listen() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return errClosed
	}
	if s.hangUp != nil {
		return nil
	}
	listener, err := net.ListenTCP("tcp", s.addr)
	if err != nil {
		return err
	}
	s.addr = listener.Addr().(*net.TCPAddr)

	ctx, cancel := context.WithCancel(context.Background())
	var connections sync.WaitGroup
	connections.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			connections.Go(func() { s.serve(ctx, conn) })
		}
	})
	s.hangUp = func() {
		_ = listener.Close()
		cancel()
		connections.Wait()
	}
	return nil
}

func (s *server) down() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.hangUp != nil {
		s.hangUp()
		s.hangUp = nil
	}
}

func (s *server) close() {
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	s.down()
	defer s.killCommands()
	defer time.AfterFunc(exitGrace, s.killCommands).Stop()
	s.wg.Wait()
}

func (s *server) serve(ctx context.Context, conn net.Conn) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	_, channels, requests, err := ssh.NewServerConn(gatedConn{Conn: conn, gate: &s.gate, dropped: ctx.Done()}, s.config)
	if err != nil {
		return
	}
	s.wg.Go(func() { ssh.DiscardRequests(requests) })

	from, to := conn.RemoteAddr().(*net.TCPAddr), conn.LocalAddr().(*net.TCPAddr)
	env := []string{
		"HOME=" + s.home, "USER=" + s.account, "LOGNAME=" + s.account, "SHELL=" + shell, "PATH=" + os.Getenv("PATH"),
		fmt.Sprintf("SSH_CONNECTION=%s %d %s %d", from.IP, from.Port, to.IP, to.Port),
		s.marker(),
	}
	for request := range channels {
		if request.ChannelType() != "session" {
			_ = request.Reject(ssh.Prohibited, "the lab only runs commands")
		} else if channel, requests, err := request.Accept(); err == nil {
			s.wg.Go(func() { s.session(channel, requests, env) })
		}
	}
}
