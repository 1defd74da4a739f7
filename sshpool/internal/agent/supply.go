package agent

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/wait"
)

const prebuildAdvice = "prebuild it with `go run github.com/pool/pool/cmd/pool-agents DIR`, and embed that folder as Config.Agents"

// Supply hands out the agent. It is safe for concurrent use.
type Supply struct {
	// Build is as the function of that name.
	Build string

	prebuilt fs.FS
	paths    map[string]string
	log      *slog.Logger
	turn     chan struct{}
	binaries map[string][]byte
}

// NewSupply takes prebuilt agents, or nil. It fails if it could not come by any agent.
func NewSupply(prebuilt fs.FS, log *slog.Logger) (*Supply, error) {
	s := &Supply{Build: Build(), prebuilt: prebuilt, log: log, turn: make(chan struct{}, 1), binaries: map[string][]byte{}}
	if prebuilt != nil {
		return s, s.index()
	}
	if binary := s.ofOwnNode(); binary != nil {
		s.binaries[runtime.GOARCH] = binary
		return s, nil
	}
	if cached, err := s.cachePath(runtime.GOARCH); err == nil {
		if _, err := os.Stat(cached); err == nil {
			return s, nil
		}
	}
	if _, err := exec.LookPath("go"); err != nil {
		return nil, errors.New("this program carries no agent for the hosts, and there is no Go on the PATH to build one: install Go, use a release build of pool, or " + prebuildAdvice)
	}
	return s, nil
}

// ofOwnNode lets a master that runs as a node do without Go: its supervisor is the agent, if that is of the same build.
func (s *Supply) ofOwnNode() []byte {
	_, pid, isNode := strings.Cut(os.Getenv("POOL_NODE_ID"), ":")
	program := filepath.Join("/proc", pid, "exe")
	if installed, err := os.Readlink(program); !isNode || err != nil || !strings.HasPrefix(filepath.Base(installed), s.Build+"-") {
		return nil
	}
	binary, _ := os.ReadFile(program)
	return binary
}

func (s *Supply) index() error {
	s.paths = map[string]string{}
	err := fs.WalkDir(s.prebuilt, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if arch, ok := strings.CutPrefix(entry.Name(), FileName(s.Build, "")); ok {
			s.paths[arch] = path
		}
		return nil
	})
	if err == nil && len(s.paths) == 0 {
		err = fmt.Errorf("none is for this version of pool (%s); run go generate again", FileName(s.Build, "*"))
	}
	if err != nil {
		return fmt.Errorf("the agents in Config.Agents: %w", err)
	}
	return nil
}

// Binary returns the agent for an architecture. The first call may have to build it.
func (s *Supply) Binary(ctx context.Context, arch string) ([]byte, error) {
	if !slices.Contains(Architectures(), arch) {
		return nil, fmt.Errorf("hosts must be linux/amd64 or linux/arm64, and this one is %s", arch)
	}
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if binary := s.binaries[arch]; binary != nil {
		return binary, nil
	}
	binary, err := s.fetch(ctx, arch)
	if err == nil {
		s.binaries[arch] = binary
	}
	return binary, err
}

func (s *Supply) fetch(ctx context.Context, arch string) ([]byte, error) {
	if s.prebuilt != nil {
		if s.paths[arch] == "" {
			return nil, fmt.Errorf("Config.Agents has no agent for linux/%s", arch)
		}
		return fs.ReadFile(s.prebuilt, s.paths[arch])
	}
	path, err := s.cachePath(arch)
	if err != nil {
		return nil, fmt.Errorf("there is nowhere to build the agent: %w; set XDG_CACHE_HOME, or %s", err, prebuildAdvice)
	}
	if binary, err := os.ReadFile(path); err == nil {
		return binary, nil
	}
	s.log.InfoContext(ctx, "building the agent for linux/"+arch+"; this is done once, and can take 20 s")
	unlock, err := lockFolder(ctx, filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	defer unlock()
	if binary, err := os.ReadFile(path); err == nil {
		return binary, nil
	}
	if err := Compile(ctx, arch, path); ctx.Err() != nil {
		return nil, ctx.Err()
	} else if err != nil {
		return nil, fmt.Errorf("%w\nwhere Go cannot build it, use a release build of pool, or %s", err, prebuildAdvice)
	}
	return os.ReadFile(path)
}

// lockFolder lets one of the masters that start together build for all of them.
func lockFolder(ctx context.Context, path string) (unlock func(), err error) {
	if err := os.MkdirAll(path, 0o755); err != nil {
		return nil, err
	}
	dir, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	for errors.Is(syscall.Flock(int(dir.Fd()), syscall.LOCK_EX|syscall.LOCK_NB), syscall.EWOULDBLOCK) {
		if !wait.Pause(ctx, 50*time.Millisecond) {
			return nil, errors.Join(ctx.Err(), dir.Close())
		}
	}
	return func() { _ = dir.Close() }, nil
}

func (s *Supply) cachePath(arch string) (string, error) {
	cache, err := os.UserCacheDir()
	return filepath.Join(cache, "pool", FileName(s.Build, arch)), err
}
