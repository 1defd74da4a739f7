//go:build compat && linux

package integration

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pool/pool/elastic"
	"github.com/pool/pool/integration/internal/surface"
	"github.com/pool/pool/internal/sshdlab"
	"github.com/pool/pool/sshpool"
)

// releaseVariable names the folder that scripts/fetch-release.sh made.
const releaseVariable = "POOL_TEST_RELEASE"

// poolBuild is one version of pool: its source, and the command that was built from it.
type poolBuild struct {
	name   string
	source string
	binary string
}

func releasedAndToday(t *testing.T) (released, today poolBuild) {
	t.Helper()
	folder := os.Getenv(releaseVariable)
	require.NotEmpty(t, folder, "these tests need a release in $%s: run make compat", releaseVariable)
	checkout, err := filepath.Abs("..")
	require.NoError(t, err)
	released = poolBuild{name: "released", source: folder, binary: filepath.Join(folder, "bin", "pool")}
	today = poolBuild{name: "today", source: checkout, binary: poolBinary}
	return released, today
}

func (b poolBuild) read(t *testing.T, path string) []byte {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(b.source, path))
	require.NoError(t, err)
	return content
}

// assertSurfaceKept describes both builds in the same way, and fails with all that today's has lost.
func assertSurfaceKept(t *testing.T, describe func(poolBuild) surface.Surface) {
	t.Helper()
	released, today := releasedAndToday(t)
	promised := describe(released)
	require.NotEmpty(t, promised, "nothing was found in the release, so nothing would be checked")
	t.Logf("the release has %d of these", len(promised))
	breaks := surface.Breaks(promised, describe(today))
	if len(breaks) > 0 {
		t.Errorf("today's source breaks release %s:\n%s", filepath.Base(released.source), strings.Join(breaks, "\n"))
	}
}

// buildInLab runs one build's command with a lab's config.
type buildInLab struct {
	poolBuild
	lab *lab
}

// inBothDirections runs a test twice, each time on a new host with the declared capacity: once with
// the release as one and today's build as other, and once the other way round.
func inBothDirections(t *testing.T, declared keys, test func(t *testing.T, l *lab, one, other buildInLab)) {
	t.Helper()
	t.Parallel()
	released, today := releasedAndToday(t)
	for _, pair := range [][2]poolBuild{{released, today}, {today, released}} {
		one, other := pair[0], pair[1]
		t.Run("one="+one.name+",other="+other.name, func(t *testing.T) {
			l := parallelLab(t)
			l.add("a", declared, sshdlab.Options{})
			test(t, l, buildInLab{one, l}, buildInLab{other, l})
		})
	}
}

func (b buildInLab) command(args ...string) *command {
	c := b.lab.command(args...)
	c.Path = b.binary
	c.Args[0] = b.binary
	return c
}

func (b buildInLab) try(args ...string) outcome { return b.command(args...).begin().end() }

// exits runs a command that must end with the code, and returns its stdout.
func (b buildInLab) exits(code int, args ...string) string {
	b.lab.t.Helper()
	got := b.try(args...)
	require.Equal(b.lab.t, code, got.code, "the exit code of pool %q (%s)\n%s%s", args, b.name, got.stdout, got.stderr)
	return got.stdout
}

// pool runs a command that must succeed, and returns its stdout.
func (b buildInLab) pool(args ...string) string {
	b.lab.t.Helper()
	return b.exits(0, args...)
}

func startOfScript(script string, flags ...string) []string {
	return slices.Concat([]string{"start", "--no-login-shell"}, flags, []string{"--", "sh", "-c", script})
}

// start runs a shell script as a node, and returns the id.
func (b buildInLab) start(script string, flags ...string) string {
	b.lab.t.Helper()
	return strings.TrimSpace(b.pool(startOfScript(script, flags...)...))
}

// findsNoRoom asserts that a start with these flags is refused for want of capacity.
func (b buildInLab) findsNoRoom(flags ...string) {
	b.lab.t.Helper()
	got := b.try(startOfScript("true", flags...)...)
	require.Equal(b.lab.t, 3, got.code, "pool start %q (%s) must find no room\n%s%s", flags, b.name, got.stdout, got.stderr)
}

// nodes returns what ps --json lists, by id.
func (b buildInLab) nodes(flags ...string) map[string]elastic.Node {
	b.lab.t.Helper()
	var listing struct{ Nodes []elastic.Node }
	require.NoError(b.lab.t, json.Unmarshal([]byte(b.pool(slices.Concat([]string{"ps", "--json"}, flags)...)), &listing))
	byID := map[string]elastic.Node{}
	for _, node := range listing.Nodes {
		byID[string(node.ID)] = node
	}
	return byID
}

// node finds a node, live or ended.
func (b buildInLab) node(id string) elastic.Node {
	b.lab.t.Helper()
	node, found := b.nodes("--all")[id]
	require.True(b.lab.t, found, "pool ps --all (%s) does not list %s", b.name, id)
	return node
}

func (b buildInLab) awaitRunning(id string) {
	b.lab.t.Helper()
	b.lab.await(id+" runs, as pool ps ("+b.name+") sees it", func() bool { return b.node(id).State == elastic.Running })
}

// host returns the first host of status --json.
func (b buildInLab) host() sshpool.HostStatus {
	b.lab.t.Helper()
	var status sshpool.Status
	require.NoError(b.lab.t, json.Unmarshal([]byte(b.pool("status", "--json")), &status))
	require.NotEmpty(b.lab.t, status.Hosts)
	return status.Hosts[0]
}

// idleScript is a worker that runs until it is stopped.
const idleScript = "exec sleep 600"
