package transport

import (
	"io"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/ssh"

	"github.com/pool/pool/internal/sshdlab"
)

// BenchmarkOpen runs true on hosts from a new Dialer, beside an x/crypto client that reads no file.
func BenchmarkOpen(b *testing.B) {
	lab := sshdlab.New(b)
	all := lab.StartMany(32, sshdlab.Options{})
	config := filepath.Join(lab.Dir, "ssh_config")
	require.NoError(b, os.WriteFile(config, []byte("Host github.com\nUser git\nHost *\nServerAliveInterval 30\n"), 0o600))
	text, err := os.ReadFile(lab.KeyFile)
	require.NoError(b, err)
	key, err := ssh.ParsePrivateKey(text)
	require.NoError(b, err)

	bare := func(_ *Dialer, s *sshdlab.Server) error {
		client, err := ssh.Dial("tcp", s.Addr(), &ssh.ClientConfig{
			User: lab.User, Auth: []ssh.AuthMethod{ssh.PublicKeys(key)}, HostKeyCallback: ssh.FixedHostKey(s.HostKeys[0]),
		})
		if err != nil {
			return err
		}
		defer client.Close()
		session, err := client.NewSession()
		if err != nil {
			return err
		}
		return session.Run("true")
	}
	with := func(config string, openSSH bool) func(*Dialer, *sshdlab.Server) error {
		return func(d *Dialer, s *sshdlab.Server) error {
			stream, err := d.Open(b.Context(), Destination{
				Hostname: s.Host, Port: s.Port, KeyFile: lab.KeyFile, KnownHosts: lab.KnownHosts, Config: config, OpenSSH: openSSH, Timeout: patient,
			}, "true")
			if err == nil {
				_, err = io.ReadAll(stream)
			}
			return err
		}
	}

	for size, servers := range map[string][]*sshdlab.Server{"1 host": all[:1], "32 hosts": all} {
		for name, run := range map[string]func(*Dialer, *sshdlab.Server) error{
			"bare": bare, "no config": with("none", false), "config": with(config, false), "openssh": with(config, true),
		} {
			b.Run(size+"/"+name, func(b *testing.B) {
				for b.Loop() {
					d := NewDialer(Options{})
					var wg sync.WaitGroup
					for _, s := range servers {
						wg.Go(func() { assert.NoError(b, run(d, s)) })
					}
					wg.Wait()
					require.NoError(b, d.Close())
				}
			})
		}
	}
}
