//go:build linux

package integration

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"go.uber.org/goleak"
	"golang.org/x/sys/unix"

	"github.com/pool/pool/deploy"
	"github.com/pool/pool/elastic"
	"github.com/pool/pool/sshpool"
)

type masterOrders struct {
	Config, Dir string
	Seed        uint64
	Life        int
	Stranger    int
}

// operation is one call of a master's. Times are the machine's monotonic clock.
type operation struct {
	Name, Kind   string
	Call, Return int64
	// Outcome is "ok", "refused", "unknown" or "failed"; empty if the master was killed.
	Outcome string
	// Target is the node of a stop.
	Target elastic.NodeID
	// Nodes are those started, or listed. Answered are the hosts that a listing heard from.
	Nodes    []sighting
	Answered []string
}

type sighting struct {
	ID   elastic.NodeID
	Host string
	// Maker is the name of the operation that started the node.
	Maker string
	GPUs  []string
}

func monotonic() int64 {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now)
	return now.Nano()
}

// lockingWorker takes a real lock for its GPU and for a CPU, so a double grant shows
// whatever the ledger and the masters believe.
const lockingWorker = `cd "$1/$POOL_HOST" || exit
if [ -n "$POOL_GPUS" ]; then exec 8>"gpu$POOL_GPUS"; flock -n 8; [ $? = 1 ] && echo "$POOL_NODE_ID" >>../double; fi
for try in 1 2 3 4 5; do for cpu in 1 2 3 4; do exec 9>"cpu$cpu"; flock -n 9; [ $? = 1 ] || exec sleep 100000; done; done
echo "$POOL_NODE_ID" >>../double; exec sleep 100000`

const masterLife = 100

func playMaster(encoded string) error {
	var orders masterOrders
	if err := json.Unmarshal([]byte(encoded), &orders); err != nil {
		return err
	}
	cfg, err := sshpool.LoadConfig(orders.Config)
	if err != nil {
		return err
	}
	cfg.Placement = []sshpool.Placement{sshpool.Pack, sshpool.Spread, sshpool.Ordered}[orders.Life%3]
	before := descriptors()
	pool, err := sshpool.New(cfg)
	if err != nil {
		return err
	}
	m := &master{masterOrders: orders, pool: pool, random: rand.New(rand.NewPCG(orders.Seed, uint64(orders.Life)+1))}
	for i := range masterLife {
		if err := m.operate(fmt.Sprintf("%d.%d", orders.Life, i)); err != nil {
			return err
		}
	}
	if err := errors.Join(pool.Close(), goleak.Find()); err != nil {
		return err
	}
	if left := descriptors() - before; left > 0 {
		return fmt.Errorf("%d descriptors are left open", left)
	}
	return nil
}

// descriptors counts sockets, pipes and files, but not the runtime's own.
func descriptors() (n int) {
	paths, _ := filepath.Glob("/proc/self/fd/*")
	for _, path := range paths {
		if target, err := os.Readlink(path); err == nil && !strings.HasPrefix(target, "anon_inode:") {
			n++
		}
	}
	return n
}

type master struct {
	masterOrders
	pool   *sshpool.Pool
	random *rand.Rand
	known  []elastic.NodeID
}

func (m *master) operate(name string) error {
	kinds := []string{"start", "start", "start", "start", "gang", "stop", "stop", "stop", "stop", "stop", "stop", "list", "list", "list", "scale", "stranger"}
	op := operation{Name: name, Kind: kinds[m.random.IntN(len(kinds))]}
	if op.Kind == "stop" && len(m.known) == 0 {
		op.Kind = "list"
	} else if op.Kind == "stop" {
		at := m.random.IntN(len(m.known))
		op.Target, m.known = m.known[at], slices.Delete(m.known, at, at+1)
	}
	report := json.NewEncoder(os.Stdout)
	op.Call = monotonic()
	if err := report.Encode(op); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	nodes, err := m.call(ctx, &op)
	switch op.Return, op.Outcome = monotonic(), "failed"; {
	case ctx.Err() != nil:
		return fmt.Errorf("%s hung: %w", op.Kind, err)
	case err == nil && op.Kind == "stranger":
		return errors.New("a stranger's pid was taken for a node")
	case err == nil:
		op.Outcome = "ok"
	case errors.Is(err, elastic.ErrOutcomeUnknown):
		op.Outcome = "unknown"
	case errors.Is(err, elastic.ErrNoCapacity) || errors.Is(err, sshpool.ErrNoNode):
		op.Outcome = "refused"
	}
	for _, node := range nodes {
		if node.State != elastic.Unknown {
			op.Nodes, m.known = append(op.Nodes, sighting{node.ID, node.Host, node.Tags["op"], node.Resources.GPUs}), append(m.known, node.ID)
		}
	}
	return report.Encode(op)
}

func (m *master) call(ctx context.Context, op *operation) ([]elastic.Node, error) {
	w := deploy.Worker{
		Name: op.Kind, Command: append(deploy.Shell(lockingWorker), m.Dir), NoLoginShell: true, Lease: deploy.NoLease, Grace: time.Second,
		Tags: map[string]string{"op": op.Name}, Request: elastic.Request{CPU: 1},
	}
	switch op.Kind {
	case "start":
		w.Request.GPU = m.random.IntN(2)
		return m.pool.Start(ctx, w, sshpool.StartOptions{})
	case "gang":
		return m.pool.Start(ctx, w, sshpool.StartOptions{Count: 2 + m.random.IntN(2)})
	case "scale":
		return m.pool.Scale(ctx, w, sshpool.Target{Nodes: m.random.IntN(4)})
	case "stop":
		return nil, m.pool.Stop(ctx, sshpool.StopOptions{}, op.Target)
	case "stranger":
		return nil, m.pool.Stop(ctx, sshpool.StopOptions{Grace: deploy.NoGrace}, elastic.NodeID(fmt.Sprint("a:", m.Stranger)))
	}
	nodes, err := m.pool.Nodes(ctx, sshpool.Filter{})
	m.known, op.Answered = nil, []string{"a", "b", "c"}
	if partial, ok := errors.AsType[*elastic.PartialError](err); ok {
		op.Answered, err = slices.DeleteFunc(op.Answered, func(name string) bool { return slices.Contains(partial.Hosts, name) }), nil
	}
	return nodes, err
}
