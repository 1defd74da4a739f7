package transport

import (
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/pool/pool/internal/sshdlab"
)

func keyText(key ssh.PublicKey) string {
	return strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key)))
}

func (f *fixture) newKey(name string) ssh.Signer {
	return sshdlab.NewKey(f.t, sshdlab.Ed25519, f.path(name), "")
}

// certify writes a certificate for a key to path.
func (f *fixture) certify(path string, ca ssh.Signer, cert *ssh.Certificate) {
	f.t.Helper()
	if cert.ValidBefore == 0 {
		cert.ValidBefore = ssh.CertTimeInfinity
	}
	require.NoError(f.t, cert.SignCert(rand.Reader, ca))
	require.NoError(f.t, os.WriteFile(path, ssh.MarshalAuthorizedKey(cert), 0o600))
}

func TestOneKnownKeyTypeIsEnough(t *testing.T) {
	kinds := []sshdlab.KeyType{sshdlab.Ed25519, sshdlab.ECDSA, sshdlab.RSA}
	for _, dropbear := range []bool{false, true} {
		t.Run(fmt.Sprint("dropbear=", dropbear), func(t *testing.T) {
			bothTransports(t, func(_ *testing.T, f *fixture) {
				s := f.Start(sshdlab.Options{HostKeys: kinds, Dropbear: dropbear})
				for _, key := range s.HostKeys {
					f.write("known_hosts", sshdlab.KnownHostsLine(s.Host, s.Port, key))
					f.works(f.dest(s))
				}
			})
		})
	}
}

// The system's ssh is given the same cases, so each is also a check of what OpenSSH does.
func TestKnownHostsIsReadAsOpenSSHReadsIt(t *testing.T) {
	bothTransports(t, func(t *testing.T, f *fixture) {
		s := f.Start(sshdlab.Options{})
		name := fmt.Sprintf("[localhost]:%d", s.Port)
		fill := strings.NewReplacer("NAME", name, "PORT", strconv.Itoa(s.Port), "HASHED", knownhosts.HashHostname(name),
			"KEY", keyText(s.HostKeys[0]), "OTHER", keyText(f.newKey("other").PublicKey()))
		dest := f.at("LocalHost", s.Port)
		for _, c := range []struct{ name, text, refusal string }{
			{"name and port", "NAME KEY", ""},
			{"hashed", "HASHED KEY", ""},
			{"another letter case", "[LOCALHOST]:PORT KEY", ""},
			{"star on another port than 22", "* KEY", ""},
			{"patterns", "x,[l?cal*]:* KEY", ""},
			{"recorded without the port", "localhost KEY", ""},
			{"among damaged lines and CRLF", "junk\n|1|x y z\nNAME ssh-ed25519 ???\n# c\n\n  NAME\tKEY a comment\r\n", ""},
			{"beside a stale key", "NAME OTHER\nNAME KEY", ""},
			{"revoked for another host", "@revoked elsewhere KEY\nNAME KEY", ""},
			{"empty", "", "host key unknown"},
			{"another port", "[localhost]:1 KEY", "host key unknown"},
			{"negated", "[*]:PORT,!NAME KEY", "host key unknown"},
			{"another key without the port", "localhost OTHER", "host key unknown"},
			{"only as an authority", "@cert-authority * KEY", "host key unknown"},
			{"changed", "# c\nNAME OTHER\nlocalhost KEY", "host key changed"},
			{"revoked", "NAME KEY\n@revoked * KEY", "host key revoked"},
		} {
			t.Log(c.name)
			f.write("known_hosts", fill.Replace(c.text))
			f.useDialer(Options{})
			if c.refusal == "" {
				f.works(dest)
			} else {
				assert.Contains(t, f.fails(dest, StepHostKey).Error(), c.refusal, c.name)
			}
		}
	})
}

func TestTheLinesFoundAreThoseThatSSHKeygenFinds(t *testing.T) {
	f := newFixture(t)
	var text strings.Builder
	key := keyText(f.newKey("key").PublicKey())
	for _, names := range []string{
		"gpu01", "GPU02,10.0.0.2", "gpu*", "gpu0?,!gpu03", "*", "*.lab", "[gpu01]:2222", "[*]:2222", "[::1]:2222", "::1", "!gpu01",
		"g*u*1", "@revoked gpu0*", "@cert-authority *.lab", knownhosts.HashHostname("gpu03"), knownhosts.HashHostname("[a.lab]:2222"),
	} {
		fmt.Fprintln(&text, names, key)
	}
	file := f.write("known_hosts", text.String())
	for _, name := range []string{"gpu01", "gpu02", "gpu03", "gpu011", "a.lab", "10.0.0.2", "::1", "[gpu01]:2222", "[a.lab]:2222", "[::1]:2222"} {
		out, _ := exec.Command("ssh-keygen", "-F", name, "-f", file).Output()
		var want, got []string
		for _, m := range regexp.MustCompile(`found: line (\d+)`).FindAllStringSubmatch(string(out), -1) {
			want = append(want, m[1])
		}
		for _, l := range linesFor(name, file, parseKnownHosts([]byte(text.String()))) {
			got = append(got, strconv.Itoa(l.number))
		}
		assert.Equal(t, want, got, name)
	}
}

func TestSeveralFilesAMissingOneAndAnAlias(t *testing.T) {
	bothTransports(t, func(_ *testing.T, f *fixture) {
		s := f.Start(sshdlab.Options{Untrusted: true})
		file := f.write("with space/hosts", "cluster "+keyText(s.HostKeys[0]))
		f.works(f.configured("a", hostBlock("a", s.Port), "HostKeyAlias Cluster", fmt.Sprintf("UserKnownHostsFile %s %q", f.path("missing"), file)))
		f.works(f.configured("a", hostBlock("a", s.Port), "HostKeyAlias cluster", fmt.Sprintf("GlobalKnownHostsFile %q", file)))
	})
}

func TestHostCertificates(t *testing.T) {
	bothTransports(t, func(t *testing.T, f *fixture) {
		ca, certFile := f.newKey("ca"), f.path("host-cert.pub")
		s := f.Start(sshdlab.Options{Config: []string{"HostCertificate " + certFile}})
		authority := "@cert-authority * " + keyText(ca.PublicKey()) + "\n"
		for _, c := range []struct {
			name, principal string
			expiry          uint64
			known, refusal  string
		}{
			{"signed", s.Host, 0, authority, ""},
			{"for another host", "elsewhere", 0, authority, "unknown"},
			{"expired", s.Host, 1000, authority, "unknown"},
			{"expired, but the key is known", s.Host, 1000, authority + sshdlab.KnownHostsLine(s.Host, s.Port, s.HostKeys[0]), ""},
			{"by another authority", s.Host, 0, "@cert-authority * " + keyText(f.newKey("ca2").PublicKey()), "unknown"},
			{"by a revoked authority", s.Host, 0, authority + "@revoked * " + keyText(ca.PublicKey()), "revoked"},
		} {
			t.Log(c.name)
			f.certify(certFile, ca, &ssh.Certificate{Key: s.HostKeys[0], CertType: ssh.HostCert, ValidPrincipals: []string{c.principal}, ValidBefore: c.expiry})
			s.Restart()
			f.write("known_hosts", c.known)
			f.useDialer(Options{})
			if c.refusal == "" {
				f.works(f.dest(s))
			} else {
				assert.Contains(t, f.fails(f.dest(s), StepHostKey).Error(), c.refusal, c.name)
			}
		}
	})
}

func TestAChangedKeyIsRefusedBeforeAnyLogin(t *testing.T) {
	bothTransports(t, func(t *testing.T, f *fixture) {
		s := f.Start(sshdlab.Options{})
		s.Reinstall()
		assert.EqualError(t, f.fails(f.dest(s), StepHostKey), "host key changed (now "+ssh.FingerprintSHA256(s.HostKeys[0])+
			", known_hosts line 1); if it was reinstalled, run: pool trust --replace gpu03")
		assert.NotContains(t, s.Log(), "publickey")
	})
}

func TestTheUsersConfigMayAdmitNewKeysButNeverChangedOnes(t *testing.T) {
	for _, setting := range []string{"accept-new", "no"} {
		t.Run(setting, func(t *testing.T) {
			bothTransports(t, func(t *testing.T, f *fixture) {
				s := f.Start(sshdlab.Options{Untrusted: true})
				dest := f.configured("a", hostBlock("a", s.Port), "StrictHostKeyChecking "+setting)
				f.works(dest)
				assert.Equal(t, sshdlab.KnownHostsLine(s.Host, s.Port, s.HostKeys[0]), f.read(f.KnownHosts))

				s.Reinstall()
				assert.Contains(t, f.fails(dest, StepHostKey).Error(), "changed")

				otherType := sshdlab.NewKey(t, sshdlab.ECDSA, f.path("other"), "").PublicKey()
				f.write("known_hosts", sshdlab.KnownHostsLine(s.Host, s.Port, otherType))
				assert.Contains(t, f.fails(dest, StepHostKey).Error(), "changed")

				f.write("known_hosts", "@revoked * "+keyText(s.HostKeys[0]))
				assert.Contains(t, f.fails(dest, StepHostKey).Error(), "revoked")
			})
		})
	}
}

func TestNoSettingWaivesTheCheckForLoopback(t *testing.T) {
	bothTransports(t, func(_ *testing.T, f *fixture) {
		s := f.Start(sshdlab.Options{Untrusted: true})
		f.fails(f.configured("a", hostBlock("a", s.Port), "NoHostAuthenticationForLocalhost yes"), StepHostKey)
	})
}

func TestARevocationListIsNeverIgnored(t *testing.T) {
	f := newFixture(t)
	s := f.Start(sshdlab.Options{})
	dest := f.configured("a", hostBlock("a", s.Port), "RevokedHostKeys "+s.HostKeyFile(sshdlab.Ed25519)+".pub")
	assert.Equal(t, useOpenSSH, f.fails(dest, StepConfig).Fix)
	dest.OpenSSH = true
	assert.Contains(t, f.fails(dest, StepHostKey).Error(), "revoked")
}
