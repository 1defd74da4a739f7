//go:build engines && linux

package engines

import (
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pool/pool/elastic"
)

// notebook is a Python process that runs cells, so that a test can go on from the docs' own.
type notebook struct {
	*lab
	process *process
	cells   io.WriteCloser
	pipe    *os.File
	answers *json.Decoder
	// docs are the blocks of the engine's section.
	docs []string
}

// newNotebook works in a folder that the hosts lack.
func newNotebook(t *testing.T, engine string) *notebook {
	t.Parallel()
	bin := binOf(t, "python")
	n := &notebook{lab: newLabWith(t, bin, ipv4, "")}
	for _, block := range snippets(t, "python.md", engine, "python") {
		n.docs = append(n.docs, strings.NewReplacer(activation, "export PATH="+bin+":$PATH", "/shared", n.dir).Replace(block))
	}
	answers, theirs, err := os.Pipe()
	require.NoError(t, err)
	defer theirs.Close()
	t.Cleanup(func() { _ = answers.Close() })
	n.pipe, n.answers = answers, json.NewDecoder(answers)
	path := "PATH=" + filepath.Dir(os.Getenv(builtPool)) + ":" + bin + ":" + os.Getenv("PATH")
	n.process = n.startWith(func(cmd *exec.Cmd) {
		cmd.Dir, cmd.ExtraFiles = n.unshared(), []*os.File{theirs}
		cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
		n.cells, err = cmd.StdinPipe()
		require.NoError(t, err)
	}, []string{path, "DASK_TEMPORARY_DIRECTORY=" + n.dir}, filepath.Join(bin, "python"), n.script("notebook.py"))
	t.Cleanup(func() {
		// Parsl's interchange outlives a Python that is killed. Until that has been reaped, the group is still its own.
		if n.process.Process.Signal(syscall.Signal(0)) == nil {
			_ = syscall.Kill(-n.process.Process.Pid, syscall.SIGKILL)
		}
	})
	n.run("import os, time, pathlib\nLAB = pathlib.Path(" + strconv.Quote(n.dir) + ")\n" + gate)
	return n
}

// gate is a task that notes its host, and waits for the test.
const gate = `
def gate(x, lab=LAB):
    import os, time
    (lab / f"began-{os.environ['POOL_HOST']}").touch()
    while not (lab / "go-on").exists():
        time.sleep(0.05)
    return x * x
`

func (n *notebook) openGate() {
	require.NoError(n, os.WriteFile(filepath.Join(n.dir, "go-on"), nil, 0o600))
}

func (n *notebook) try(cell string) (value, traceback string) {
	n.Helper()
	require.NoError(n, json.NewEncoder(n.cells).Encode(cell))
	require.NoError(n, n.pipe.SetReadDeadline(time.Now().Add(patience)))
	var answer struct{ Value, Error string }
	require.NoError(n, n.answers.Decode(&answer), cell)
	return answer.Value, answer.Error
}

// run returns the cell's last value as str gives it.
func (n *notebook) run(cell string) string {
	n.Helper()
	value, traceback := n.try(cell)
	require.Empty(n, traceback, cell)
	return value
}

func (n *notebook) raises(cell string) string {
	n.Helper()
	value, traceback := n.try(cell)
	require.NotEmpty(n, traceback, "%s gave %s", cell, value)
	return traceback
}

func (n *notebook) until(condition string) {
	n.Helper()
	n.await(condition, func() bool { return n.run("bool("+condition+")") == "True" })
}

func (n *notebook) awaitNodes(count int) {
	n.Helper()
	n.await("there are "+strconv.Itoa(count)+" nodes", func() bool { return len(n.nodes()) == count })
}

// killLeavesNoNode also shows that it was not their lease that ended them.
func (n *notebook) killLeavesNoNode() {
	n.Helper()
	live := n.nodes()
	require.NotEmpty(n, live)
	require.NoError(n, n.process.Process.Kill())
	n.awaitNodes(0)
	causes := map[elastic.NodeID]string{}
	for _, ended := range n.nodes("--all") {
		causes[ended.ID] = ended.Cause
	}
	for _, node := range live {
		// A worker that has lost its scheduler may exit before the stop reaches it.
		require.Contains(n, []string{elastic.CauseStop, elastic.CauseExit}, causes[node.ID], node.ID)
	}
}

// noChildren waits until the notebook has no process of pool left.
func (n *notebook) noChildren() {
	n.Helper()
	n.run("import psutil")
	n.until("not [child for child in psutil.Process().children() if child.name() == 'pool']")
}

// addWorkers is for the processes of pool that begin from now on.
func (n *notebook) addWorkers(yaml string) {
	n.run("_ = open(os.environ['POOL_CONFIG'], 'a').write(" + strconv.Quote("workers:\n  "+yaml+"\n") + ")")
}
