package transport

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"
)

// offer is the keys that one login presents, in order, and what kept others back.
type offer struct {
	keyring *keyring
	route   *route
	attempt *attempt

	gathered   bool
	keys       []identity
	offered    int
	closeAgent func()

	// obstacle is why some key could not be used, and remedy is what would help.
	obstacle, remedy string
	// partial says that the server took a key, and wants more.
	partial bool
}

// identity is a key or a certificate to log in with.
type identity struct {
	name   string
	signer ssh.Signer
}

func (o *offer) next(ctx context.Context) (identity, bool) {
	if !o.gathered && !o.route.answer.off("pubkeyauthentication") {
		o.gather(ctx)
	}
	o.gathered = true
	if o.offered == len(o.keys) {
		return identity{}, false
	}
	o.offered++
	return o.keys[o.offered-1], true
}

func (o *offer) close() {
	if o.closeAgent != nil {
		o.closeAgent()
	}
}

// gather follows ssh's order, except that a key which someone chose precedes the agent's even
// when the agent lacks it: a full agent would use up MaxAuthTries first.
func (o *offer) gather(ctx context.Context) {
	held := o.agentKeys(ctx)
	var first, last []identity
	for _, path := range o.route.identityFiles {
		signer, inAgent := o.signer(ctx, path, held)
		if signer == nil {
			continue
		}
		keys := o.withCertificates(identity{path, signer}, held, path+"-cert.pub")
		if inAgent || !o.route.defaultIdentities {
			first = append(first, keys...)
		} else {
			last = append(last, keys...)
		}
	}
	if !o.route.answer.on("identitiesonly") {
		for _, signer := range held {
			first = append(first, o.withCertificates(identity{"agent " + ssh.FingerprintSHA256(signer.PublicKey()), signer}, nil)...)
		}
	}
	for _, key := range slices.Concat(first, last) {
		if !slices.ContainsFunc(o.keys, func(k identity) bool { return sameKey(k.signer.PublicKey(), key.signer.PublicKey()) }) {
			o.keys = append(o.keys, key)
		}
	}
}

func (o *offer) agentKeys(ctx context.Context) []ssh.Signer {
	if o.route.agentSocket == "" {
		return nil
	}
	conn, err := new(net.Dialer).DialContext(ctx, "unix", o.route.agentSocket)
	var held []ssh.Signer
	if err == nil {
		stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
		o.closeAgent = func() { stop(); _ = conn.Close() }
		// Without a Close method in sight the client starts no goroutine.
		held, err = agent.NewClient(struct{ io.ReadWriter }{conn}).Signers()
	}
	if err != nil {
		o.obstacle = fmt.Sprintf("ssh-agent does not answer: %v", rootCause(err))
	}
	return held
}

// signer returns what signs for an identity file, or nil. The agent is preferred, as it needs no passphrase.
func (o *offer) signer(ctx context.Context, path string, held []ssh.Signer) (signer ssh.Signer, inAgent bool) {
	file, err := o.keyring.private.load(path, parseKeyFile)
	if err != nil {
		file = &keyFile{err: err}
	}
	public := file.public
	if public == nil {
		public = o.keyring.publicKey(path + ".pub")
	}
	if i := slices.IndexFunc(held, func(s ssh.Signer) bool { return public != nil && sameKey(s.PublicKey(), public) }); i >= 0 {
		return held[i], true
	}

	unlock := func() (ssh.Signer, error) {
		signer, err := o.keyring.unlock(ctx, o.attempt, path, file)
		if err != nil {
			o.obstacle, o.remedy = fmt.Sprintf("%s was not unlocked: %s", path, plainly(err)), "try again, or run: ssh-add "+path
		}
		return signer, err
	}
	switch {
	case file.signer != nil:
		return file.signer, false
	case errors.Is(file.err, fs.ErrNotExist):
	case public != nil && strings.HasPrefix(public.Type(), "sk-"):
		o.obstacle, o.remedy = path+" is a security key", useOpenSSH+", or run: ssh-add "+path
	case file.err != nil:
		o.obstacle, o.remedy = fmt.Sprintf("cannot use %s: %s", path, plainly(file.err)), "if ssh can use it, "+useOpenSSH
	case o.keyring.passphrase == nil:
		o.obstacle, o.remedy = path+" needs a passphrase", "run: ssh-add "+path
	case public != nil:
		return lockedSigner{public: public, unlock: unlock}, false
	default: // An old PEM file hides even its public half.
		signer, _ = unlock()
	}
	return signer, false
}

// withCertificates returns a key's certificates, from the config, the agent and the given files, and then the key.
func (o *offer) withCertificates(key identity, held []ssh.Signer, files ...string) []identity {
	var candidates []ssh.PublicKey
	for _, file := range slices.Concat(o.route.certificateFiles, files) {
		candidates = append(candidates, o.keyring.publicKey(file))
	}
	for _, signer := range held {
		parsed, _ := ssh.ParsePublicKey(signer.PublicKey().Marshal()) // The agent's keys are opaque.
		candidates = append(candidates, parsed)
	}
	var keys []identity
	for _, candidate := range candidates {
		if cert, ok := candidate.(*ssh.Certificate); ok {
			if signer, err := ssh.NewCertSigner(cert, key.signer); err == nil { // It fails for another key's.
				keys = append(keys, identity{key.name + " with a certificate", signer})
			}
		}
	}
	return append(keys, key)
}

// refused explains a login that ran out of keys while the server would go on with methods.
func (o *offer) refused(methods []string) *Error {
	r := o.route
	others := strings.Join(slices.DeleteFunc(slices.Clone(methods), func(m string) bool { return m == "publickey" }), " or ")
	others = printable(others)

	why, fix := "no key was accepted", copyID(r)
	switch {
	case o.partial && others != "":
		why, fix = "the server also wants "+others, useOpenSSH
	case !slices.Contains(methods, "publickey"):
		why, fix = "the server takes only "+others, useOpenSSH
	case o.remedy != "":
		why, fix = o.obstacle, o.remedy
	default:
		if o.offered == 0 {
			why, fix = "there is no key to offer", "set key_file, or load a key with ssh-add"
		}
		if o.obstacle != "" {
			why += " (" + o.obstacle + ")"
		}
		if r.answer.on("pkcs11provider") {
			others = "a smart card"
		}
		if others != "" {
			fix += "; or, to log in by " + others + ", " + useOpenSSH
		}
	}
	e := failf(StepLogin, fix, "login as %s refused: %s", r.user, why)
	e.refused = true
	return e
}

// copyID is the advice for a key that a host does not know.
func copyID(r *route) string {
	command := "ssh-copy-id "
	if r.KeyFile != "" {
		command += "-i " + shellQuote(r.KeyFile) + " "
	}
	if r.Port != 0 {
		command += fmt.Sprintf("-p %d ", r.Port)
	}
	return "check the user, or run: " + command + shellQuote(r.user+"@"+r.Hostname)
}
