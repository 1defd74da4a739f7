package sshpool

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pool/pool/sshpool/internal/agent"
)

// BuildAgents builds this version's agent for every architecture into a folder, to be
// embedded as [Config.Agents], and removes those of other versions from it. It needs Go.
// The command cmd/pool-agents calls it from a go:generate line.
func BuildAgents(ctx context.Context, dir string) error {
	var names []string
	for _, arch := range agent.Architectures() {
		names = append(names, agent.FileName(agent.Build(), arch))
		if err := agent.Compile(ctx, arch, filepath.Join(dir, names[len(names)-1])); err != nil {
			return err
		}
	}
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), agent.FilePrefix) && !slices.Contains(names, entry.Name()) {
			err = errors.Join(err, os.Remove(filepath.Join(dir, entry.Name())))
		}
	}
	return err
}
