//go:build engines && linux

package engines

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gomodule/redigo/redis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pool/pool/elastic"
)

// redisLab has Redis at its usual port, as the tests have a network to themselves.
type redisLab struct {
	*lab
	// conn is from the example's own client, whose module is thereby fetched before the network goes.
	conn redis.Conn
}

const redisExample = "../../examples/redisqueue"

// newRedisLab has the docs' worker that calls redis-cli, which finds Redis on loopback.
func newRedisLab(t *testing.T, password string) redisLab {
	l := redisLab{lab: newLab(t, "Redis", ipv4, "head.lab.example", "127.0.0.1")}
	l.start(nil, filepath.Join(l.bin, "redis-server"), "--bind", "127.0.0.1", "--save", "", "--requirepass", password)
	l.await("Redis listens", func() bool {
		var err error
		l.conn, err = redis.Dial("tcp", "127.0.0.1:6379", redis.DialPassword(password))
		return err == nil
	})
	t.Cleanup(func() { _ = l.conn.Close() })
	return l
}

func (l redisLab) push(tasks ...string) {
	_, err := l.conn.Do("RPUSH", redis.Args{"todo"}.AddFlat(tasks)...)
	require.NoError(l, err)
}

func (l redisLab) list(key string) []string {
	items, err := redis.Strings(l.conn.Do("LRANGE", key, 0, -1))
	require.NoError(l, err)
	return items
}

// begun lists the nodes on which a held task has begun, once for each time.
func (l redisLab) begun() []string {
	text, _ := os.ReadFile(filepath.Join(l.dir, "begun"))
	return strings.Fields(string(text))
}

// heldTask does not end before release is called.
func (l redisLab) heldTask(n int) string {
	return fmt.Sprintf(`cd %s; echo "$POOL_NODE_ID" >>begun; until [ -e go-on ]; do sleep 0.1; done; echo %d`, l.dir, n)
}

func (l redisLab) release() {
	require.NoError(l, os.WriteFile(filepath.Join(l.dir, "go-on"), nil, 0o600))
}

func (l redisLab) goTool(args ...string) string {
	example, err := filepath.Abs(redisExample)
	require.NoError(l, err)
	p := l.start(nil, append([]string{"go", "-C", example}, args...)...)
	require.NoError(l, p.wait(), p.read(p.Stdout))
	return p.output()
}

// The example is a program, which no test can import, so its own tests are run from here.
func TestRedisQueueConforms(t *testing.T) {
	l := redisLab{lab: &lab{T: t, dir: t.TempDir()}}
	assert.Contains(t, l.goTool("test", "-tags", "engines", "-count=1", "-v"), "--- PASS: TestTheQueueConforms")
}

func TestRedisWorkersLoseNoTaskToADeadWorkerHostOrMaster(t *testing.T) {
	const password = "not a secret"
	l := newRedisLab(t, password)
	program := filepath.Join(l.dir, "redisqueue")
	l.goTool("build", "-buildvcs=false", "-o", program)
	startMaster := func() *process {
		return l.start([]string{"REDISCLI_AUTH=" + password}, program, "-max", "4", "-idle", "1s", "-silence", "2s")
	}
	first := startMaster()
	crash := fmt.Sprintf(`if mkdir %s/crashed 2>&-; then kill -9 $PPID; else echo 2; fi`, l.dir)
	l.push(l.heldTask(0), l.heldTask(1), crash)
	l.await("two tasks run, and the one that killed its worker is done", func() bool { return len(l.begun()) >= 2 && len(l.list("done")) == 1 })

	host, _, _ := strings.Cut(l.begun()[0], ":")
	onHost := strings.Count(strings.Join(l.begun(), " "), host+":")
	l.hosts[host].Stop()
	l.await("the lost host's tasks run elsewhere", func() bool { return len(l.begun()) >= 2+onHost })
	l.hosts[host].Restart()

	require.NoError(t, first.Process.Kill())
	require.Error(t, first.wait())
	second := startMaster()
	l.await("the nodes are adopted", func() bool { return strings.Contains(second.stderr(), "adopted nodes") })
	l.release()
	want := []string{"0", "1", "2"}
	for n := 3; n < 40; n++ {
		l.push(fmt.Sprint("echo ", n))
		want = append(want, fmt.Sprint(n))
	}
	l.await("every task is done", func() bool { return len(l.list("done")) >= len(want) })
	l.await("the pool is empty", func() bool { return len(l.nodes()) == 0 })

	var outputs []string
	for _, line := range l.list("done") {
		var result struct{ Output, Error string }
		require.NoError(t, json.Unmarshal([]byte(line), &result))
		assert.Empty(t, result.Error)
		outputs = append(outputs, strings.TrimSpace(result.Output))
	}
	assert.ElementsMatch(t, want, outputs)
	assert.Contains(t, second.stderr(), "it is idle")
	require.NoError(t, second.Process.Signal(os.Interrupt))
	second.output()
}

func TestRedisCountInTheDocsGrowsThePoolAndEmptiesIt(t *testing.T) {
	l := newRedisLab(t, "")
	docs, err := os.ReadFile("../../docs/engines.md")
	require.NoError(t, err)
	snippet := regexp.MustCompile("(?s)\n## Any queue\n.*?```sh\n(pool autoscale .*?)\n```").FindSubmatch(docs)
	require.NotNil(t, snippet)
	path := "PATH=" + strings.Join([]string{filepath.Dir(os.Getenv(builtPool)), l.bin, os.Getenv("PATH")}, ":")
	scaler := l.start([]string{path}, "sh", "-c", "exec "+string(snippet[1])+" --idle 1s")

	var tasks []string
	for n := range 5 {
		tasks = append(tasks, l.heldTask(n))
	}
	l.push(tasks...)
	l.await("five tasks have two nodes", func() bool { return len(l.begun()) == 2 })
	assert.Len(t, l.list("doing"), 2)
	l.release()
	l.await("the pool is empty", func() bool { return len(l.nodes()) == 0 })
	assert.Len(t, l.begun(), 5)
	assert.Empty(t, slices.Concat(l.list("todo"), l.list("doing")))
	ever := l.nodes("--all")
	require.Len(t, ever, 2)
	assert.Equal(t, elastic.CauseStop, ever[0].Cause)
	require.NoError(t, scaler.Process.Signal(os.Interrupt))
	scaler.output()
}
