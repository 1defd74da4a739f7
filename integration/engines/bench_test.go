//go:build engines && bench && linux

package engines

import (
	"fmt"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
)

// clusters has each kind run two workers of two threads, each under a nanny, on h2 and h3. SSHCluster's scheduler is on h1.
const clusters = `
from distributed import Client, SSHCluster
from sshpool.dask import PoolCluster
def pool_cluster():
    return PoolCluster(2, cpu=2, hosts=["h2", "h3"], scheduler_options={"dashboard": False})
def ssh_cluster():
    logins = [{"port": port, "username": USER, "client_keys": [KEY], "known_hosts": KNOWN, "config": None} for port in PORTS]
    scheduler = {"host": "127.0.0.1", "port": 0, "dashboard": False}
    return SSHCluster(ADDRESSES, connect_options=logins, scheduler_options=scheduler, worker_options={"nthreads": 2})
def seconds(make):
    began = time.monotonic()
    with make() as cluster, Client(cluster) as client:
        client.wait_for_workers(2)
        assert len(client.run(os.getpid)) == 2
        return time.monotonic() - began
`

func TestBenchDaskCluster(t *testing.T) {
	const rounds = 9
	n := newNotebook(t, "Dask")
	n.run(fmt.Sprintf("USER, KEY, KNOWN = %q, %q, %q", n.servers.User, n.servers.KeyFile, n.servers.KnownHosts))
	n.run(fmt.Sprintf("ADDRESSES, PORTS = [%q, %q, %q], [%d, %d, %d]", ipv4[0], ipv4[1], ipv4[2], n.hosts["h1"].Port, n.hosts["h2"].Port, n.hosts["h3"].Port))
	n.run(clusters)
	kinds := []string{"pool_cluster", "ssh_cluster"}
	times := map[string][]float64{}
	for range 1 + rounds {
		for _, kind := range kinds {
			seconds, err := strconv.ParseFloat(n.run("seconds("+kind+")"), 64)
			require.NoError(t, err)
			times[kind] = append(times[kind], seconds)
		}
	}
	fmt.Println("a Dask cluster of two workers, until both have run a function")
	for _, kind := range kinds {
		fmt.Printf("  %-14s %6.2f s, and %.2f s the first time\n", kind, slices.Sorted(slices.Values(times[kind][1:]))[rounds/2], times[kind][0])
	}
}
