//go:build linux

package integration

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pool/pool/internal/sshdlab"
)

// unittest runs some of the tests in python/tests, with nothing but the standard library.
func (l *lab) unittest(pattern string) {
	source, err := filepath.Abs("../python")
	require.NoError(l.t, err)
	cmd := exec.CommandContext(l.ctx(), sshdlab.Extra(l.t, "python3"), "-B", "-S", "-m", "unittest", "discover", "-s", source+"/tests", "-p", pattern)
	cmd.Env = append(os.Environ(), "POOL_CONFIG="+l.config, "PYTHONPATH="+source+":"+source+"/backend", "PATH="+filepath.Dir(poolBinary)+":"+os.Getenv("PATH"))
	output, err := cmd.CombinedOutput()
	require.NoError(l.t, err, "%s", output)
	assert.Regexp(l.t, `Ran [1-9]\d* tests`, string(output))
}

func TestThePythonPackagesUnits(t *testing.T) { parallelLab(t).unittest("test_*.py") }

func TestThePythonPoolOnRealHosts(t *testing.T) {
	l := parallelLab(t, 2)
	l.add("b", keys{"cpu": 2, "gpus": 1}, sshdlab.Options{})
	l.unittest("lab_*.py")
}

func TestTheAPIsFirstLineInTheManualWorks(t *testing.T) {
	l := parallelLab(t, 1)
	page, err := os.ReadFile("../docs/api.md")
	require.NoError(t, err)
	_, line, _ := strings.Cut(string(page), "```sh\n")
	line, _, _ = strings.Cut(line, "```")
	cmd := exec.CommandContext(l.ctx(), "sh", "-c", line)
	cmd.Env = append(os.Environ(), "POOL_CONFIG="+l.config, "PATH="+filepath.Dir(poolBinary)+":"+os.Getenv("PATH"))
	output, err := cmd.Output()
	require.NoError(t, err)
	live := l.live(l.open())
	require.Len(t, live, 1)
	assert.Contains(t, string(output), `{"jsonrpc":"2.0","id":1,"result":{"nodes":[{"id":"`+string(live[0].ID))
}
