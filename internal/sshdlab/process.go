package sshdlab

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"

	"github.com/stretchr/testify/require"
)

// process is a server, or its wrapper.
type process struct {
	cmd  *exec.Cmd
	done chan struct{}
}

func startProcess(cmd *exec.Cmd) (*process, error) {
	p := &process{cmd: cmd, done: make(chan struct{})}
	cmd.SysProcAttr = dieWithParent()
	started := make(chan error)
	go func() {
		defer close(p.done)
		// The death signal follows the thread that forked, so that thread is kept.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err == nil {
			_ = cmd.Wait() // It ends by being killed.
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return p, nil
}

// kill ends the process and the server processes below it, but not the commands that they run.
func (p *process) kill() {
	// Stopped, it forks no more; and if it can be stopped, its pid is still its own.
	if p.cmd.Process.Signal(syscall.SIGSTOP) == nil {
		killServersBelow(p.cmd.Process.Pid)
		_ = p.cmd.Process.Kill()
	}
	<-p.done
}

// killServersBelow needs parent to be stopped, so that no pid of its children is reaped and reused.
func killServersBelow(parent int) {
	wrapper := !isServer(parent)
	lists, _ := filepath.Glob("/proc/" + strconv.Itoa(parent) + "/task/*/children")
	for _, list := range lists {
		children, _ := os.ReadFile(list)
		for child := range strings.FieldsSeq(string(children)) {
			pid, err := strconv.Atoi(child)
			if err == nil && pid > 1 && (wrapper || isServer(pid)) && syscall.Kill(pid, syscall.SIGSTOP) == nil {
				killServersBelow(pid)
				_ = syscall.Kill(pid, syscall.SIGKILL)
			}
		}
	}
}

func isServer(pid int) bool {
	name, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/comm")
	return bytes.HasPrefix(name, []byte("sshd")) || bytes.HasPrefix(name, []byte("dropbear"))
}

// sweep waits for its stdin to close, which the death of the test binary also does. It then
// kills every process with the random mark $1 in its environment: only the lab's sessions have it.
const sweep = `read -r _
for _ in $(seq 200); do
	found=$(grep -lsxzF -e "$1" /proc/[0-9]*/environ)
	[ -n "$found" ] || exit 0
	for file in $found; do
		pid=${file#/proc/}
		grep -qsxzF -e "$1" "$file" && kill -KILL "${pid%/environ}"
	done
done
exit 1`

func (l *Lab) startSweeper() {
	cmd := exec.Command("sh", "-c", sweep, "sshdlab-sweeper", l.mark)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // It has to outlive a Ctrl-C.
	alive, err := cmd.StdinPipe()
	require.NoError(l.tb, err)
	require.NoError(l.tb, cmd.Start())
	l.tb.Cleanup(func() {
		_ = alive.Close()
		require.NoError(l.tb, cmd.Wait(), "processes started through the lab's servers would not die")
	})
}
