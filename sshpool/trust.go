package sshpool

import (
	"context"
	"fmt"

	"github.com/pool/pool/sshpool/internal/transport"
)

// KeyStatus is what known_hosts makes of a host's key.
type KeyStatus string

// The statuses of a key. Only a known one is logged in to.
const (
	KeyKnown   KeyStatus = "known"
	KeyUnknown KeyStatus = "unknown"
	KeyChanged KeyStatus = "changed"
	KeyRevoked KeyStatus = "revoked"
)

// HostKey is the key that a host presents.
type HostKey struct {
	Host string
	// Type is such as "ssh-ed25519", and Fingerprint such as "SHA256:…".
	Type, Fingerprint string
	Status            KeyStatus
	// File and Line are the known_hosts line that decided Status, unless that is [KeyUnknown].
	File string
	Line int

	presented transport.HostKey
}

// HostKey fetches a host's key, without logging in to it.
func (p *Pool) HostKey(ctx context.Context, host string) (HostKey, error) {
	hosts, err := p.hosts([]string{host})
	if err != nil {
		return HostKey{}, err
	}
	key, err := p.dialer.HostKey(ctx, hosts[0].Destination())
	if err != nil {
		return HostKey{}, fmt.Errorf("%s: %w", host, err)
	}
	return HostKey{
		Host:        host,
		Type:        key.Type,
		Fingerprint: key.Fingerprint,
		Status:      KeyStatus(key.Status),
		File:        key.File,
		Line:        key.Line,
		presented:   key,
	}, nil
}

// Trust adds a key, as [Pool.HostKey] returned it, to known_hosts. A changed key needs
// replace, which removes the host's earlier keys. A revoked key is refused.
func (p *Pool) Trust(ctx context.Context, key HostKey, replace bool) error {
	hosts, err := p.hosts([]string{key.Host})
	if err != nil {
		return err
	}
	if key.presented.Key == nil {
		return mistake("only a key that HostKey returned can be trusted")
	}
	if err := p.dialer.Trust(ctx, hosts[0].Destination(), key.presented, replace); err != nil {
		return fmt.Errorf("%s: %w", key.Host, err)
	}
	return nil
}
