package transport

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"

	"golang.org/x/crypto/ssh"
)

// keyring is the key files that a Dialer has read, and unlocked.
type keyring struct {
	passphrase func(keyFile string) ([]byte, error)
	terminal   gate

	private fileCache[*keyFile]
	public  fileCache[ssh.PublicKey]
}

// keyFile is a private key. Exactly one of its first three fields is set.
type keyFile struct {
	signer    ssh.Signer
	encrypted []byte
	err       error
	// public may be nil unless signer is set.
	public ssh.PublicKey

	unlocked atomic.Pointer[unlocking]
}

// unlocking is the outcome of the one time that a passphrase is asked for.
type unlocking struct {
	signer ssh.Signer
	err    error
}

func parseKeyFile(text []byte) *keyFile {
	signer, err := ssh.ParsePrivateKey(text)
	if missing, ok := errors.AsType[*ssh.PassphraseMissingError](err); ok {
		return &keyFile{encrypted: text, public: missing.PublicKey}
	}
	if err != nil { // An IdentityFile may be a public key, which picks one of the agent's.
		return &keyFile{err: err, public: parsePublicKey(text)}
	}
	return &keyFile{signer: signer, public: signer.PublicKey()}
}

func parsePublicKey(text []byte) ssh.PublicKey {
	key, _, _, _, _ := ssh.ParseAuthorizedKey(text) // It is nil if the file is anything else.
	return key
}

// publicKey is the public key or certificate in a file, or nil.
func (k *keyring) publicKey(path string) ssh.PublicKey {
	key, _ := k.public.load(path, parsePublicKey)
	return key
}

// unlock asks for a key's passphrase, unless another login has. The attempt's clock stands meanwhile.
func (k *keyring) unlock(ctx context.Context, a *attempt, path string, file *keyFile) (ssh.Signer, error) {
	if u := file.unlocked.Load(); u != nil {
		return u.signer, u.err
	}
	defer a.pause()()
	leave, err := k.terminal.enter(ctx)
	if err != nil {
		return nil, err
	}
	defer leave()
	u := file.unlocked.Load()
	if u == nil {
		u = &unlocking{}
		var passphrase []byte
		if passphrase, u.err = k.passphrase(path); u.err == nil {
			u.signer, u.err = ssh.ParsePrivateKeyWithPassphrase(file.encrypted, passphrase)
		}
		file.unlocked.Store(u)
	}
	return u.signer, u.err
}

// lockedSigner puts off unlocking a key until a server has said that it would accept it.
type lockedSigner struct {
	public ssh.PublicKey
	unlock func() (ssh.Signer, error)
}

func (s lockedSigner) PublicKey() ssh.PublicKey { return s.public }

func (s lockedSigner) Sign(rand io.Reader, data []byte) (*ssh.Signature, error) {
	return s.SignWithAlgorithm(rand, data, "")
}

func (s lockedSigner) SignWithAlgorithm(rand io.Reader, data []byte, algorithm string) (*ssh.Signature, error) {
	signer, err := s.unlock()
	if err != nil {
		return nil, err
	}
	if signer, ok := signer.(ssh.AlgorithmSigner); ok {
		return signer.SignWithAlgorithm(rand, data, algorithm)
	}
	return nil, fmt.Errorf("a %s key cannot sign with %s", s.public.Type(), algorithm)
}
