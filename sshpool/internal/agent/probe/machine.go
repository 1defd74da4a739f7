//go:build linux

// Package probe finds out what a host has and how much of it is in use.
package probe

import (
	"fmt"
	"net"
	"os"
	"runtime"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/pool/pool/sshpool/internal/agent/admit"
	"github.com/pool/pool/sshpool/internal/agent/ledger"
	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/wire"
)

// Machine is a host as one inventory declares it.
type Machine struct {
	site    wire.Site
	scratch string
	gpus    *GPUs
	cpu     int
}

// NewMachine takes the folder that holds the nodes' scratch.
func NewMachine(site wire.Site, scratch string, gpus *GPUs) *Machine {
	m := &Machine{site: site, scratch: scratch, gpus: gpus, cpu: site.CPU}
	switch site.CPU {
	case 0:
		m.cpu = runtime.NumCPU()
	case wire.Cores:
		m.cpu = len(Cores())
	}
	return m
}

// Refresh reads the GPUs again, unless the inventory says that there are none.
func (m *Machine) Refresh(how wire.LookArgs) {
	if m.site.DetectGPUs || len(m.site.GPUs) > 0 {
		m.gpus.Refresh(how)
	}
}

// Capacity is what is declared, and else what is detected. It never waits. The claims
// tell the pool's own processes on a GPU from outsiders.
func (m *Machine) Capacity(claims []record.Node) admit.Capacity {
	capacity := admit.Capacity{CPU: m.cpu, RealCPUs: runtime.NumCPU(), Memory: m.site.Memory, Scratch: m.site.Scratch}
	if capacity.Memory == 0 {
		_, capacity.Memory = Memory()
	}
	if capacity.Scratch == 0 {
		used, size := Disk(m.scratch)
		capacity.Scratch = (size - used) >> 20 << 20
	}
	if m.site.DetectGPUs {
		capacity.Cards, capacity.CardsUnknown = m.gpus.detected(claims)
	} else if len(m.site.GPUs) > 0 {
		capacity.Cards = m.gpus.declared(m.site.GPUs, claims)
	}
	return capacity
}

// Memory gives the bytes in use, which leaves out cache, and the bytes installed.
func Memory() (used, size int64) {
	content, _ := os.ReadFile("/proc/meminfo")
	var available int64
	for line := range strings.Lines(string(content)) {
		switch name, value, _ := strings.Cut(line, ":"); name {
		case "MemTotal":
			_, _ = fmt.Sscan(value, &size)
		case "MemAvailable":
			_, _ = fmt.Sscan(value, &available)
		}
	}
	return (size - available) << 10, size >> 10 << 20
}

// Disk gives the bytes in use, and those plus what an ordinary account may still write.
func Disk(dir string) (used, size int64) {
	var disk unix.Statfs_t
	if unix.Statfs(dir, &disk) != nil {
		return 0, 0
	}
	used = int64(disk.Blocks-disk.Bfree) * disk.Bsize
	return used, used + int64(disk.Bavail)*disk.Bsize
}

// Load is the load average over a minute.
func Load() float64 {
	var info unix.Sysinfo_t
	_ = unix.Sysinfo(&info)
	return float64(info.Loads[0]*100>>16) / 100
}

func allowedCPUs() []int {
	var set unix.CPUSet
	_ = unix.SchedGetaffinity(0, &set)
	var cpus []int
	for cpu, count := 0, set.Count(); len(cpus) < count; cpu++ {
		if set.IsSet(cpu) {
			cpus = append(cpus, cpu)
		}
	}
	return cpus
}

// Cores lists the CPUs that this account may run on, grouped by physical core.
func Cores() [][]int {
	var cores [][]int
	index := map[string]int{}
	for _, cpu := range allowedCPUs() {
		siblings, err := os.ReadFile("/sys/devices/system/cpu/cpu" + strconv.Itoa(cpu) + "/topology/thread_siblings_list")
		i, seen := index[string(siblings)]
		if !seen || err != nil {
			i, cores = len(cores), append(cores, nil)
			index[string(siblings)] = i
		}
		cores[i] = append(cores[i], cpu)
	}
	return cores
}

// Listening reports whether a TCP port has a listener. It looks rather than connects,
// because some servers take a stray connection for a peer.
func Listening(port int) bool {
	suffix := fmt.Sprintf(":%04X", port)
	for _, table := range []string{"/proc/net/tcp", "/proc/net/tcp6"} {
		content, _ := os.ReadFile(table)
		for line := range strings.Lines(string(content)) {
			if fields := strings.Fields(line); len(fields) > 3 && fields[3] == "0A" && strings.HasSuffix(fields[1], suffix) {
				return true
			}
		}
	}
	return false
}

// Cores is as the function.
func (m *Machine) Cores() [][]int { return Cores() }

// TryPort fails if a program could not listen on the port now.
func (m *Machine) TryPort(port int) error {
	listener, err := net.Listen("tcp", ":"+strconv.Itoa(port))
	if err != nil {
		return err
	}
	return listener.Close()
}

// Host is the machine with a ledger's claims and mark, as admission takes it.
func (m *Machine) Host(view ledger.View, mark *record.Mark) admit.Host {
	return admit.Host{Capacity: m.Capacity(view.Claims), Claims: view.Claims, Mark: mark, Trouble: view.Trouble}
}
