package elastic

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
)

// ErrNotWorker is what [Self] returns in a process that no Factory started.
var ErrNotWorker = errors.New("this process is not a worker: POOL_NODE_ID is not set")

// Identity is what a worker is told of its node. A field that does not apply is zero.
type Identity struct {
	ID NodeID
	// Host is the host's name in the inventory, and Addr is how other hosts reach it.
	Host, Addr string
	// Port is reserved for this node.
	Port          int
	Owner, Worker string
	// Master is the "host:port" at which to call the master.
	Master string
	// Resources are the node's share. Memory and Scratch are rounded down to whole MiB.
	Resources   Resources
	Preemptible bool

	// WorkDir holds the shipped files, and outlives the node. The other two end with it.
	WorkDir, ScratchDir, SecretsDir string

	// Ordinal is the node's number in its group, or nil for a node started alone.
	Ordinal *int
	// Rank, Size and Peers describe the nodes of one start; Peers holds each one's
	// "address:port" in order of rank.
	Rank, Size int
	Peers      []string
	// Leader and LeaderPort are the address and port of the worker's leader, or else of rank 0.
	Leader     string
	LeaderPort int

	// Tags has its keys as the environment spells them: "job-id" arrives as "JOB_ID".
	Tags map[string]string
}

// Self reads the POOL_ variables of the environment. A program that ships itself tells its two
// roles apart by [ErrNotWorker]. The processes that a worker starts inherit its identity.
func Self() (Identity, error) {
	if os.Getenv("POOL_NODE_ID") == "" {
		return Identity{}, ErrNotWorker
	}
	var errs []error
	number := func(name string) int {
		n, err := strconv.ParseUint(os.Getenv(name), 10, 31)
		if err != nil && os.Getenv(name) != "" {
			errs = append(errs, fmt.Errorf("%s=%q is not a count", name, os.Getenv(name)))
		}
		return int(n)
	}
	list := func(name string) []string {
		if os.Getenv(name) == "" {
			return nil
		}
		return strings.Split(os.Getenv(name), ",")
	}
	self := Identity{
		ID: NodeID(os.Getenv("POOL_NODE_ID")), Host: os.Getenv("POOL_HOST"), Addr: os.Getenv("POOL_ADDR"), Port: number("POOL_PORT"),
		Owner: os.Getenv("POOL_OWNER"), Worker: os.Getenv("POOL_WORKER"), Master: os.Getenv("POOL_MASTER"),
		Resources: Resources{
			CPU: number("POOL_CPU"), Memory: Bytes(number("POOL_MEMORY_MB")) * MiB, Scratch: Bytes(number("POOL_SCRATCH_MB")) * MiB,
			GPUs: list("POOL_GPUS"),
		},
		Preemptible: os.Getenv("POOL_PREEMPTIBLE") == "1",
		WorkDir:     os.Getenv("POOL_WORK_DIR"), ScratchDir: os.Getenv("POOL_SCRATCH_DIR"), SecretsDir: os.Getenv("POOL_SECRETS_DIR"),
		Rank: number("POOL_RANK"), Size: number("POOL_SIZE"), Peers: list("POOL_PEERS"),
		Leader: os.Getenv("POOL_LEADER"), LeaderPort: number("POOL_LEADER_PORT"), Tags: ownTags(),
	}
	if os.Getenv("POOL_ORDINAL") != "" {
		self.Ordinal = new(number("POOL_ORDINAL"))
	}
	if errs != nil {
		return Identity{}, errors.Join(errs...)
	}
	return self, nil
}

func ownTags() map[string]string {
	tags := map[string]string{}
	for _, entry := range os.Environ() {
		if tag, ok := strings.CutPrefix(entry, "POOL_TAG_"); ok {
			key, value, _ := strings.Cut(tag, "=")
			tags[key] = value
		}
	}
	return tags
}
