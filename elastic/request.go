package elastic

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// Request is the share of one host that a node needs. The zero value asks for one CPU.
type Request struct {
	// CPU is the least number of CPUs. Zero means one or, with GPUs, as many as are
	// free up to those GPUs' share of the host's CPUs.
	CPU int
	// MaxCPU, when above CPU, takes as many CPUs as are free up to that number.
	MaxCPU int
	// Memory and Scratch are reserved in full. Zero reserves none.
	Memory, Scratch Bytes
	// GPU is the number of cards.
	GPU int
	// GPUMemory is the least memory that each card must have.
	GPUMemory Bytes
	// GPUShare lets up to that many nodes of one owner, all asking for it, share a card.
	GPUShare int
	// Exclusive takes a whole host.
	Exclusive bool
	// Labels must all be on the host, with these values.
	Labels map[string]string
	// Hosts, unless empty, are the only hosts to consider.
	Hosts []string
}

// Validate reports what makes the request meaningless on any host.
func (r Request) Validate() error {
	if err := r.malformed(); err != nil {
		return err
	}
	if r.GPU == 0 && (r.GPUMemory > 0 || r.GPUShare > 1) {
		return errors.New("GPU memory and GPU sharing need a request for at least one GPU")
	}
	return nil
}

// malformed reports the faults that remain whatever a Factory puts in the fields that are zero.
func (r Request) malformed() error {
	switch {
	case r.CPU < 0 || r.MaxCPU < 0 || r.Memory < 0 || r.Scratch < 0 || r.GPU < 0 || r.GPUMemory < 0 || r.GPUShare < 0:
		return errors.New("a request cannot hold a negative amount")
	case r.MaxCPU != 0 && r.MaxCPU < r.CPU:
		return fmt.Errorf("the CPU range %d-%d runs backwards", r.CPU, r.MaxCPU)
	}
	return nil
}

// rejection is the error for a request that no Factory need be asked about, or nil.
func (r Request) rejection() error {
	if err := r.malformed(); err != nil {
		return fmt.Errorf("%w: %w", ErrUnsatisfiable, err)
	}
	return nil
}

// String says what is asked for, in words: "2 GPUs and 64 GiB".
func (r Request) String() string {
	var parts []string
	if r.MaxCPU > max(r.CPU, 1) {
		parts = append(parts, fmt.Sprintf("%d-%d CPUs", max(r.CPU, 1), r.MaxCPU))
	} else if r.CPU > 0 || (r.GPU == 0 && r.Memory == 0 && r.Scratch == 0 && !r.Exclusive) {
		parts = append(parts, count(max(r.CPU, 1), "CPU"))
	}
	if r.GPUMemory > 0 {
		parts = append(parts, count(r.GPU, "GPU")+" of "+r.GPUMemory.String())
	} else if r.GPU > 0 {
		parts = append(parts, count(r.GPU, "GPU"))
	}
	if r.Memory > 0 {
		parts = append(parts, r.Memory.String())
	}
	if r.Scratch > 0 {
		parts = append(parts, r.Scratch.String()+" of scratch")
	}
	if r.Exclusive {
		parts = append(parts, "all of its capacity")
	}
	for _, key := range slices.Sorted(maps.Keys(r.Labels)) {
		parts = append(parts, key+"="+r.Labels[key])
	}
	last := len(parts) - 1
	switch last {
	case -1:
		return "a negative amount"
	case 0:
		return parts[0]
	}
	return strings.Join(parts[:last], ", ") + " and " + parts[last]
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}
