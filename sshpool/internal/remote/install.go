package remote

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/pool/pool/sshpool/internal/agent"
	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/transport"
)

// What the bootstrap script says before the agent greets.
const (
	saysMissing = "pool-agent-missing "
	saysFound   = "pool-agent-found"
)

// maxNoise bounds what a login may print before the agent greets.
const maxNoise = 1 << 20

// bootstrap runs the installed agent, or else takes one from stdin first, all in one
// session. The login shell sees it only as a word in single quotes, which bash, zsh, fish
// and tcsh all leave alone as long as it holds no quote, backslash, "!" or newline.
// It reads /proc where it can, as running id and uname would cost a tenth of the login.
const bootstrap = `fail() { echo "$*" >&2; exit 1; }; u=; m=; ` +
	`[ -r /proc/self/status ] && while read k u r; do [ "$k" = Uid: ] && break; done </proc/self/status; ` +
	`[ -r /proc/sys/kernel/arch ] && read m r </proc/sys/kernel/arch; ` +
	`d=%s/pool-${u:-$(id -u)}; a=$d/agents/%s-${m:-$(uname -m)}; ` +
	`[ -L "$d" ] && fail "$d is a symlink; have it removed, or choose another folder"; ` +
	`[ -d "$d" ] || (umask 022; mkdir -p "$d") || exit; ` +
	`[ -O "$d" ] || fail "$d belongs to another account; have it removed, or choose another folder"; ` +
	`if %s && [ -s "$a" ] && [ -x "$a" ]; then echo; echo ` + saysFound + `; else ` +
	`mkdir -p -m 700 "$d/agents" || exit; echo; echo "` + saysMissing + `$(uname -sm)"; read n t || exit; t=$a.$t; ` +
	`head -c "$n" >"$t" && [ $(wc -c <"$t") -eq "$n" ] && chmod 700 "$t" && mv -f "$t" "$a" || { rm -f "$t"; exit 1; }; ` +
	`fi; export ` + wire.OpenVariable + `="$2"; exec "$a"`

// bootstrapCommand passes the folder as an argument, with every byte that some shell might
// read meaning into written as an octal escape for printf.
func bootstrapCommand(dir, build string, open wire.OpenArgs, trustInstalled bool) string {
	expression := "$1"
	var argument strings.Builder
	rest, atHome := strings.CutPrefix(dir, "~")
	for _, b := range []byte(rest) {
		if b == '/' || b == '.' || b == '_' || b == '-' || (b >= '0' && b <= '9') || (b|0x20 >= 'a' && b|0x20 <= 'z') {
			argument.WriteByte(b)
			continue
		}
		fmt.Fprintf(&argument, `\0%03o`, b)
		expression = `$(printf %b "$1")`
	}
	if atHome {
		expression = "$HOME" + expression
	}
	return fmt.Sprintf("exec /bin/sh -c '"+bootstrap+"' sh '%s' %s", expression, build, fmt.Sprint(trustInstalled), argument.String(), open.Pack())
}

// errBrokenAgent is an installed agent that would not run.
var errBrokenAgent = errors.New("the installed agent is damaged")

// SSH is the Opener for real hosts. It installs the agent where that is missing.
type SSH struct {
	Dialer *transport.Dialer
	Agents *agent.Supply
	Log    *slog.Logger
}

// Open implements Opener.
func (s SSH) Open(ctx context.Context, opening Opening) (transport.Stream, error) {
	stream, err := s.boot(ctx, opening, true)
	if errors.Is(err, errBrokenAgent) {
		return s.boot(ctx, opening, false)
	}
	return stream, err
}

func (s SSH) boot(ctx context.Context, opening Opening, trustInstalled bool) (transport.Stream, error) {
	site, dest := opening.Args.Site, opening.Destination
	command := bootstrapCommand(cmp.Or(site.DataDir, site.StateDir), s.Agents.Build, opening.Args, trustInstalled)
	stream, err := s.Dialer.Open(ctx, dest, command)
	if err != nil {
		return nil, err
	}
	opening.LoggedIn()
	defer context.AfterFunc(ctx, func() { _ = stream.Close() })()
	boot := &booting{ssh: s, dest: dest, Stream: stream, from: bufio.NewReaderSize(stream, 4<<10)}
	boot.limit = time.AfterFunc(dest.Timeout, func() { _ = stream.Close() })
	err = boot.run(ctx)
	inTime := boot.limit.Stop()
	if err == nil && inTime {
		return boot, nil
	}
	said := strings.TrimSpace(stream.Diagnosis())
	_ = stream.Close()
	switch {
	case ctx.Err() != nil:
		err = ctx.Err()
	case !errors.Is(err, errHungUp) && err != nil:
	case !inTime:
		err = fmt.Errorf("logged in, but the agent did not start within %v; if the shell's rc file is slow, raise ssh.timeout", dest.Timeout)
	case boot.found:
		err = errBrokenAgent
	default:
		err = explainBootFailure(cmp.Or(said, boot.lastNoise, "the session ended with nothing said"))
	}
	return nil, err
}

var errHungUp = errors.New("the session ended")

func explainBootFailure(said string) error {
	lines := strings.Split(said, "\n")
	said = strings.Join(lines[max(len(lines)-3, 0):], "; ")
	for _, sign := range []string{"Permission denied", "No space left", "quota exceeded", "Read-only"} {
		if strings.Contains(said, sign) {
			return fmt.Errorf("cannot install or run the agent: %s; set data_dir to a folder that is writable, has room, and is not mounted noexec", said)
		}
	}
	return fmt.Errorf("cannot start the agent: %s", said)
}

// booting is the talk with the bootstrap script.
type booting struct {
	transport.Stream
	ssh       SSH
	dest      transport.Destination
	from      *bufio.Reader
	limit     *time.Timer
	found     bool
	sent      bool
	lastNoise string
}

// Read goes on after the greeting, with what has been buffered beyond it.
func (b *booting) Read(p []byte) (int, error) { return b.from.Read(p) }

func (b *booting) run(ctx context.Context) error {
	for noise := 0; noise < maxNoise; {
		raw, err := b.from.ReadSlice('\n')
		noise += len(raw)
		line := string(bytes.TrimSpace(raw))
		switch platform, missing := strings.CutPrefix(line, saysMissing); {
		case line == strings.TrimSpace(wire.Greeting) && err == nil:
			return nil
		case line == saysFound:
			b.found = true
		case missing && !b.sent:
			if err := b.upload(ctx, platform); err != nil {
				return err
			}
		case line != "":
			b.lastNoise = line[:min(len(line), 200)]
		}
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return errHungUp
		}
	}
	return errors.New("the login prints without end")
}

// upload keeps the build outside the deadline, and gives each piece a deadline of its own.
func (b *booting) upload(ctx context.Context, uname string) error {
	b.sent = true
	arch, known := map[string]string{"Linux x86_64": "amd64", "Linux aarch64": "arm64", "Linux arm64": "arm64"}[uname]
	if !known {
		return fmt.Errorf("hosts must be Linux on amd64 or arm64, and this one is %.40q", uname)
	}
	if !b.limit.Stop() {
		return errHungUp
	}
	binary, err := b.ssh.Agents.Binary(ctx, arch)
	b.limit.Reset(b.dest.Timeout)
	if err != nil {
		return err
	}
	b.ssh.Log.DebugContext(ctx, "installing the agent", "host", b.dest.Name, "bytes", len(binary))
	_, err = fmt.Fprintf(b.Stream, "%d %s\n", len(binary), rand.Text())
	for ; len(binary) > 0 && err == nil; binary = binary[min(len(binary), 64<<10):] {
		if _, err = b.Write(binary[:min(len(binary), 64<<10)]); err == nil {
			b.limit.Reset(b.dest.Timeout)
		}
	}
	// SSH takes 2 MiB before any of it has arrived. If the write failed, the script says why.
	if err == nil {
		b.limit.Reset(4 * b.dest.Timeout)
	}
	return nil
}
