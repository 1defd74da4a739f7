package sshdlab

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"encoding/pem"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/ssh"
)

// KeyType is a kind of key, named as ssh-keygen -t names it.
type KeyType string

// The kinds of key.
const (
	Ed25519 KeyType = "ed25519"
	ECDSA   KeyType = "ecdsa"
	RSA     KeyType = "rsa"
)

// NewKey writes a new key to path and path.pub, encrypted if there is a passphrase.
func NewKey(tb testing.TB, kind KeyType, path, passphrase string) ssh.Signer {
	tb.Helper()
	var (
		key   crypto.PrivateKey
		block *pem.Block
		err   error
	)
	switch kind {
	case Ed25519:
		_, key, err = ed25519.GenerateKey(rand.Reader)
	case ECDSA:
		key, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	case RSA:
		key, err = rsa.GenerateKey(rand.Reader, 2048)
	}
	require.NoError(tb, err)
	if passphrase == "" {
		block, err = ssh.MarshalPrivateKey(key, "")
	} else {
		block, err = ssh.MarshalPrivateKeyWithPassphrase(key, "", []byte(passphrase))
	}
	require.NoError(tb, err)
	signer, err := ssh.NewSignerFromKey(key)
	require.NoError(tb, err)
	require.NoError(tb, os.WriteFile(path, pem.EncodeToMemory(block), 0o600))
	require.NoError(tb, os.WriteFile(path+".pub", ssh.MarshalAuthorizedKey(signer.PublicKey()), 0o644))
	return signer
}
