//go:build engines && linux

package engines

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pool/pool/elastic"
	"github.com/pool/pool/internal/sshdlab"
)

const patience = 3 * time.Minute

// The addresses of three hosts. Ray takes ::1 to mean that it should find another, so there are more on loopback.
var (
	ipv4         = []string{"127.0.0.11", "127.0.0.12", "127.0.0.13"}
	ipv6Loopback = []string{"::1", "::1", "::1"}
	ipv6         = []string{"fd00::11", "fd00::12", "fd00::13"}
)

// ownMounts gives a host its own /dev/shm, the folder $0, and a new boot id each time that it starts. Pids repeat from host to host,
// and OpenMP aborts when it meets another process's half-written /dev/shm/__KMP_REGISTERED_LIB_<pid>_<uid>.
const ownMounts = `mount -t tmpfs shm /dev/shm && mount -t tmpfs tmp "$0" &&
	cat /proc/sys/kernel/random/uuid >/dev/shm/boot && mount --bind /dev/shm/boot /proc/sys/kernel/random/boot_id && rm /dev/shm/boot &&
	exec "$@"`

// lab is the hosts h1 to h3, of two CPUs each. Each has its own mounts and process table,
// so that stopping its server is a power cut.
type lab struct {
	*testing.T
	dir, bin string
	servers  *sshdlab.Lab
	hosts    map[string]*sshdlab.Server
}

// newLab takes its workers from the engine's section of the docs, so that the recipe is what is
// tested. Its activation is replaced, as are the further pairs of texts.
func newLab(t *testing.T, engine string, addresses []string, replacements ...string) *lab {
	bin := binOf(t, engine)
	recipe := snippets(t, "engines.md", engine, "yaml")[0]
	return newLabWith(t, bin, addresses, strings.NewReplacer(append(replacements, activation, "export PATH="+bin+":$PATH")...).Replace(recipe))
}

// activation is how the docs put an engine on the PATH.
const activation = "conda activate ml"

func binOf(t *testing.T, engine string) string {
	name := strings.ToLower(engine)
	if name == "dask" {
		name = "python"
	}
	bin, err := filepath.Abs(filepath.Join("../../.tools", name, "bin"))
	require.NoError(t, err)
	require.DirExists(t, bin, "make test-engines installs it")
	return bin
}

// snippets are the blocks of one language in a section of the docs.
func snippets(t *testing.T, page, heading, language string) (blocks []string) {
	docs, err := os.ReadFile(filepath.Join("../../docs", page))
	require.NoError(t, err)
	_, section, _ := strings.Cut(string(docs), "\n## "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n## ")
	for _, block := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(section, -1) {
		blocks = append(blocks, block[1])
	}
	require.NotEmpty(t, blocks)
	return blocks
}

// unshared is a folder of which each host has an empty one of its own.
func (l *lab) unshared() string { return filepath.Join(l.dir, "t") }

func newLabWith(t *testing.T, bin string, addresses []string, config string) *lab {
	servers := sshdlab.New(t)
	l := &lab{T: t, dir: servers.Dir, bin: bin, servers: servers, hosts: map[string]*sshdlab.Server{}}
	config += fmt.Sprintf("ssh: {user: %q, key_file: %q, known_hosts: %q, config: none, timeout: 30s}\nplacement: spread\nhosts:\n",
		servers.User, servers.KeyFile, servers.KnownHosts)
	private := l.unshared()
	require.NoError(t, os.Mkdir(private, 0o700))
	for i := 1; i <= 3; i++ {
		server := servers.Start(sshdlab.Options{
			Host: addresses[i-1], Env: []string{"RAY_TMPDIR=" + private},
			Wrapper: []string{"unshare", "--pid", "--fork", "--mount-proc", "--kill-child", "sh", "-c", ownMounts, private},
		})
		l.hosts[fmt.Sprint("h", i)] = server
		config += fmt.Sprintf("  - {name: h%d, hostname: %q, port: %d, state_dir: %q, cpu: 2, memory: 16GiB, gpus: 2}\n", i, server.Host, server.Port, server.Dir)
	}
	require.NoError(t, os.WriteFile(filepath.Join(l.dir, "pool.yaml"), []byte(config), 0o600))
	return l
}

// process is a program whose two streams go to files.
type process struct {
	*exec.Cmd
	lab  *lab
	wait func() error
}

func (l *lab) start(env []string, argv ...string) *process {
	return l.startWith(func(*exec.Cmd) {}, env, argv...)
}

func (l *lab) startWith(prepare func(*exec.Cmd), env []string, argv ...string) *process {
	ctx, cancel := context.WithTimeout(l.Context(), 2*patience)
	p := &process{Cmd: exec.CommandContext(ctx, argv[0], argv[1:]...), lab: l}
	p.Dir, p.Env = l.dir, append(append(os.Environ(), "POOL_CONFIG="+filepath.Join(l.dir, "pool.yaml")), env...)
	p.Stdout, p.Stderr, p.wait = l.tempFile(), l.tempFile(), sync.OnceValue(p.Wait)
	prepare(p.Cmd)
	require.NoError(l, p.Start())
	l.Cleanup(func() {
		cancel()
		if _ = p.wait(); l.Failed() && p.stderr() != "" {
			l.Logf("%s:\n%s", strings.Join(argv, " "), p.stderr())
		}
	})
	return p
}

func (l *lab) tempFile() *os.File {
	file, err := os.CreateTemp(l.dir, "output-")
	require.NoError(l, err)
	l.Cleanup(func() { _ = file.Close() })
	return file
}

func (p *process) read(stream any) string {
	text, err := os.ReadFile(stream.(*os.File).Name())
	require.NoError(p.lab, err)
	return strings.TrimSpace(string(text))
}

func (p *process) stderr() string { return p.read(p.Stderr) }

// output waits for success.
func (p *process) output() string {
	p.lab.Helper()
	require.NoError(p.lab, p.wait(), "%v", p.Args)
	return p.read(p.Stdout)
}

func (l *lab) pool(args ...string) *process {
	return l.start(nil, append([]string{os.Getenv(builtPool)}, args...)...)
}

func (l *lab) nodes(flags ...string) []elastic.Node {
	var list struct{ Nodes []elastic.Node }
	require.NoError(l, json.Unmarshal([]byte(l.pool(append([]string{"ps", "--json"}, flags...)...).output()), &list))
	return list.Nodes
}

// lastLine leaves out what an engine prints before a script's result.
func lastLine(output string) string { return output[strings.LastIndexByte(output, '\n')+1:] }

func (l *lab) script(name string) string {
	path, err := filepath.Abs(filepath.Join("testdata", name))
	require.NoError(l, err)
	return path
}

func (l *lab) await(what string, holds func() bool) {
	l.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(200 * time.Millisecond) {
		require.True(l, time.Now().Before(deadline), "gave up waiting until %s", what)
	}
}
