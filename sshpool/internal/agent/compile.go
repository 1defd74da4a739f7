package agent

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"
)

// Compile builds the agent for an architecture into a file, which appears whole or not at all.
func Compile(ctx context.Context, arch, path string) (err error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	// Beside its target, the result can be renamed into place.
	dir, err := os.MkdirTemp(filepath.Dir(path), ".build-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	for name, content := range sourceFiles() {
		file := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(file), 0o755), os.WriteFile(file, content, 0o644)); err != nil {
			return err
		}
	}
	build := exec.CommandContext(ctx, "go", "build", "-trimpath", "-buildvcs=false", "-ldflags=-s -w -buildid=", "-o", "built", "./main")
	build.Dir, build.WaitDelay = dir, 5*time.Second
	build.Cancel = func() error { return build.Process.Signal(os.Interrupt) }
	// The user's settings are for their own program. An empty value would let `go env -w`
	// show through, so each is given a harmless one. Proxy and cache settings stay theirs.
	build.Env = append(build.Environ(), "GOOS=linux", "GOARCH="+arch, "CGO_ENABLED=0", "GOFLAGS=-mod=mod", "GOWORK=off",
		"GO111MODULE=on", "GOAMD64=v1", "GOARM64=v8.0", "GOEXPERIMENT=,", "GOFIPS140=off", "GO_EXTLINK_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("building the agent for linux/%s: %w\n%s", arch, err, bytes.TrimSpace(output))
	}
	return os.Rename(filepath.Join(dir, "built"), path)
}
