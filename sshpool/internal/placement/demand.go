// Package placement decides which hosts get the nodes of a start. It is pure: hosts as last
// seen go in, and a plan or a refusal comes out. The plan is a guess; each host's admission decides.
package placement

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/pool/pool/sshpool/internal/agent/admit"
	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/wire"
)

// Policy chooses among the hosts that fit.
type Policy string

// The policies. The zero value packs.
const (
	Spread  Policy = "spread"
	Ordered Policy = "ordered"
)

// ModelLabel is the label that, unless a host declares it, stands for the model of its cards.
const ModelLabel = "gpu"

// Entry is what the inventory says of a host.
type Entry struct {
	Site      wire.Site
	Labels    map[string]string
	Disabled  bool
	Exclusive bool
	// Departure, unless it is Stays, is why the host is Disabled.
	Departure Departure
}

// Departure is how a host that is kept for its work has left the config.
type Departure int

// The departures. The name of a host that has Moved stands for another in the config.
const (
	Stays Departure = iota
	Removed
	Moved
)

// WhyDisabled follows the word "disabled".
func (e *Entry) WhyDisabled() string {
	switch e.Departure {
	case Removed:
		return "as it has left the config, and is kept until your work there has ended"
	case Moved:
		return "as its name leads elsewhere in the config, which holds once your work there has ended"
	default:
		return "in the config"
	}
}

// Host is an entry with what is known of the machine.
type Host struct {
	*Entry
	// Snapshot and Room are nil for a host that has not answered.
	Snapshot *wire.Snapshot
	Room     *admit.Room
	// Obstacle, unless empty, is why the host is no use just now.
	Obstacle string
	// LastResort hosts are Imagined, and get only what no other can hold.
	LastResort bool
	// Allowed is the part of a Demand's MaxGPUs that queued nodes will have there.
	Allowed int
}

// Demand is what a start needs.
type Demand struct {
	Want   record.Want
	Labels map[string]string
	// Hosts and Platforms, unless nil, are the only ones that will do.
	Hosts     map[string]bool
	Platforms []string
	Owner     string
	Policy    Policy

	// Count is the number of nodes, unless CPU or GPU gives a total to reach.
	Count, CPU, GPU int
	PerHost         int
	// Same is a label on which all of the hosts must agree.
	Same string
	// Queue lets what does not fit wait on a host.
	Queue bool
	// Preemptible nodes pass nobody in a queue.
	Preemptible bool
	// Place is as in admit.Asker.
	Place string
	// MaxGPUs, unless zero, is the cap that the nodes count toward.
	MaxGPUs int
}

// Asker is how the hosts' admission sees the demand. A Host's Room must be for this asker.
func (d *Demand) Asker() admit.Asker {
	return admit.Asker{Preemptible: d.Preemptible, Queues: d.Queue, Place: d.Place}
}

// without is the host as it would be if some claims were gone.
func (d *Demand) without(h Host, gone func(record.Node) bool) Host {
	shot := *h.Snapshot
	shot.Host = shot.Without(gone)
	h.Snapshot, h.Room = &shot, shot.Available(d.Asker())
	return h
}

// WantOn is the request as one host is to read it.
func (d *Demand) WantOn(e *Entry) record.Want {
	want := d.Want
	want.Exclusive = want.Exclusive || e.Exclusive
	if model := d.Labels[ModelLabel]; model != "" && e.Labels[ModelLabel] == "" {
		want.GPUModel = model
	}
	return want
}

// Candidate reports whether the inventory alone leaves the host in the running.
func (d *Demand) Candidate(e *Entry) bool {
	if e.Disabled || (d.Hosts != nil && !d.Hosts[e.Site.Name]) || d.lacksSameLabel(e) {
		return false
	}
	if len(d.Labels) > 0 && d.wrongLabel(e) != "" {
		return false
	}
	site := &e.Site
	return (site.CPU <= 0 || site.CPU >= d.Want.CPU) &&
		(site.Memory == 0 || site.Memory >= d.Want.Memory) &&
		(site.Scratch == 0 || site.Scratch >= d.Want.Scratch) &&
		(site.DetectGPUs || len(site.GPUs) >= d.Want.GPU)
}

// lacksSameLabel is never true of the model of the cards, which is not known before the host answers.
func (d *Demand) lacksSameLabel(e *Entry) bool {
	return d.Same != "" && d.Same != ModelLabel && e.Labels[d.Same] == ""
}

// wrongLabel returns the first key, in order, that the host does not match.
func (d *Demand) wrongLabel(e *Entry) (first string) {
	for key, wanted := range d.Labels {
		has, declared := e.Labels[key]
		byModel := key == ModelLabel && !declared && (e.Site.DetectGPUs || len(e.Site.GPUs) > 0)
		if !byModel && (!declared || has != wanted) && (first == "" || key < first) {
			first = key
		}
	}
	return first
}

// exclusion says why the host is no Candidate.
func (d *Demand) exclusion(e *Entry) string {
	site := &e.Site
	switch key := d.wrongLabel(e); {
	case e.Disabled:
		return "disabled " + e.WhyDisabled()
	case key != "" && e.Labels[key] != "":
		return fmt.Sprintf("has %s=%s", key, e.Labels[key])
	case key != "":
		return "has no label " + key
	case d.lacksSameLabel(e):
		return "has no label " + d.Same
	case !site.DetectGPUs && len(site.GPUs) == 0 && d.Want.GPU > 0:
		return "no GPUs"
	case !site.DetectGPUs && len(site.GPUs) < d.Want.GPU:
		return fmt.Sprintf("only %d GPUs in all", len(site.GPUs))
	case site.CPU > 0 && site.CPU < d.Want.CPU:
		return fmt.Sprintf("only %d CPUs in all", site.CPU)
	case site.Memory > 0 && site.Memory < d.Want.Memory:
		return "only " + admit.Size(site.Memory) + " of memory in all"
	}
	return "only " + admit.Size(site.Scratch) + " of scratch in all"
}

// obstacle says why a host that has answered can take nothing, whatever room it has.
func (d *Demand) obstacle(h *Host) string {
	switch shot := h.Snapshot; {
	case h.Obstacle != "":
		return h.Obstacle
	case shot == nil:
		return "has not answered"
	case !d.runsOn(shot):
		return fmt.Sprintf("is %s, and the program is for %s", shot.Platform, strings.Join(d.Platforms, " and "))
	case d.MaxGPUs > 0 && d.WantOn(h.Entry).Exclusive && h.knownCards() > d.MaxGPUs:
		return fmt.Sprintf("has %d GPUs, and policy.max_gpus is %d", len(shot.Capacity.Cards), d.MaxGPUs)
	default:
		return shot.Closed()
	}
}

// knownCards leaves out those that are only imagined.
func (h *Host) knownCards() int {
	if h.LastResort {
		return len(h.Site.GPUs)
	}
	return len(h.Snapshot.Capacity.Cards)
}

func (d *Demand) runsOn(shot *wire.Snapshot) bool {
	return d.Platforms == nil || shot.Platform == "" || slices.Contains(d.Platforms, shot.Platform)
}

// LabelsOf adds the model of the host's cards, if they agree on one, to its declared labels.
func LabelsOf(e *Entry, shot *wire.Snapshot) map[string]string {
	labels := map[string]string{}
	if shot != nil {
		models := map[string]bool{}
		for _, card := range shot.Capacity.Cards {
			// Nothing may be known of a card that is lost.
			if card.Model != "" || card.Fault == "" {
				models[card.ModelLabel()] = true
			}
		}
		for model := range models {
			if model != "" && len(models) == 1 {
				labels[ModelLabel] = model
			}
		}
	}
	maps.Copy(labels, e.Labels)
	return labels
}

// Imagined is a host that has not answered, empty and as large as it may be. With declaredOnly,
// what it does not declare counts as the least that any machine has.
func (d *Demand) Imagined(e *Entry, declaredOnly bool) Host {
	total := admit.Capacity{CPU: e.Site.CPU, Memory: e.Site.Memory, Scratch: e.Site.Scratch}
	cards := len(e.Site.GPUs)
	if declaredOnly {
		total.CPU = max(total.CPU, 1)
	} else {
		if total.CPU <= 0 {
			total.CPU = math.MaxInt32
		}
		for _, amount := range []*int64{&total.Memory, &total.Scratch} {
			if *amount == 0 {
				*amount = math.MaxInt64
			}
		}
		if e.Site.DetectGPUs && (d.Want.GPU > 0 || d.GPU > 0 || d.Labels[ModelLabel] != "") {
			cards = mostCards
		}
	}
	for id := range cards {
		total.Cards = append(total.Cards, record.Card{ID: fmt.Sprint(id), Memory: d.Want.GPUMemory, Model: d.Labels[ModelLabel]})
	}
	host := emptyHost(e, total)
	host.LastResort = true
	return host
}

func emptyHost(e *Entry, total admit.Capacity) Host {
	return Host{Entry: e, Snapshot: &wire.Snapshot{Host: admit.Host{Capacity: total}}, Room: admit.Empty(total)}
}

// mostCards is more than one machine has.
const mostCards = 64
