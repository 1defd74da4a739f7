// Package placement decides which hosts get the nodes of a start. It is pure: hosts as last
// seen go in, and a plan or a refusal comes out. The plan is a guess; each host's admission decides.
package placement

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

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
}

// Host is an entry with what is known of the machine.
type Host struct {
	*Entry
	// Snapshot and Room are nil for a host that has not answered.
	Snapshot *wire.Snapshot
	Room     *wire.Room
	// Obstacle, unless empty, is why the host is no use just now.
	Obstacle string
	// LastResort hosts get only what no other can hold.
	LastResort bool
}

// Job is what a start needs.
type Job struct {
	Want   wire.Want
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
}

// WantOn is the request as one host is to read it.
func (j *Job) WantOn(e *Entry) wire.Want {
	want := j.Want
	want.Exclusive = want.Exclusive || e.Exclusive
	if model := j.Labels[ModelLabel]; model != "" && e.Labels[ModelLabel] == "" {
		want.GPUModel = model
	}
	return want
}

// Candidate reports whether the inventory alone leaves the host in the running.
func (j *Job) Candidate(e *Entry) bool {
	if e.Disabled || (j.Hosts != nil && !j.Hosts[e.Site.Name]) || (j.Same != "" && j.Same != ModelLabel && e.Labels[j.Same] == "") {
		return false
	}
	if len(j.Labels) > 0 && j.wrongLabel(e) != "" {
		return false
	}
	site := &e.Site
	return (site.CPU <= 0 || site.CPU >= j.Want.CPU) && (site.Memory == 0 || site.Memory >= j.Want.Memory) &&
		(site.Scratch == 0 || site.Scratch >= j.Want.Scratch) && (site.DetectGPUs || len(site.GPUs) >= j.Want.GPU)
}

// wrongLabel returns the first key, in order, that the host does not match.
func (j *Job) wrongLabel(e *Entry) (first string) {
	for key, wanted := range j.Labels {
		has, declared := e.Labels[key]
		byModel := key == ModelLabel && !declared && (e.Site.DetectGPUs || len(e.Site.GPUs) > 0)
		if !byModel && (!declared || has != wanted) && (first == "" || key < first) {
			first = key
		}
	}
	return first
}

// exclusion says why the host is no Candidate.
func (j *Job) exclusion(e *Entry) string {
	site := &e.Site
	switch key := j.wrongLabel(e); {
	case e.Disabled:
		return "disabled in the config"
	case key != "" && e.Labels[key] != "":
		return fmt.Sprintf("has %s=%s", key, e.Labels[key])
	case key != "":
		return "has no label " + key
	case j.Same != "" && j.Same != ModelLabel && e.Labels[j.Same] == "":
		return "has no label " + j.Same
	case !site.DetectGPUs && len(site.GPUs) == 0 && j.Want.GPU > 0:
		return "no GPUs"
	case !site.DetectGPUs && len(site.GPUs) < j.Want.GPU:
		return fmt.Sprintf("only %d GPUs in all", len(site.GPUs))
	case site.CPU > 0 && site.CPU < j.Want.CPU:
		return fmt.Sprintf("only %d CPUs in all", site.CPU)
	case site.Memory > 0 && site.Memory < j.Want.Memory:
		return "only " + wire.Size(site.Memory) + " of memory in all"
	}
	return "only " + wire.Size(site.Scratch) + " of scratch in all"
}

// hindrance says why a host that has answered can take nothing, whatever room it has.
func (j *Job) hindrance(h *Host) string {
	switch shot := h.Snapshot; {
	case h.Obstacle != "":
		return h.Obstacle
	case shot == nil:
		return "has not answered"
	case !j.runsOn(shot):
		return fmt.Sprintf("is %s, and the program is for %s", shot.Platform, strings.Join(j.Platforms, " and "))
	case shot.Mark != nil:
		return shot.Mark.String()
	default:
		return shot.Trouble
	}
}

func (j *Job) runsOn(shot *wire.Snapshot) bool {
	return j.Platforms == nil || shot.Platform == "" || slices.Contains(j.Platforms, shot.Platform)
}

// LabelsOf adds the model of the host's cards, if they agree on one, to its declared labels.
func LabelsOf(e *Entry, shot *wire.Snapshot) map[string]string {
	labels := map[string]string{}
	if shot != nil && len(shot.Capacity.Cards) > 0 {
		cards := shot.Capacity.Cards
		if cards[0].Model != "" && !slices.ContainsFunc(cards, func(c wire.Card) bool { return c.Model != cards[0].Model }) {
			labels[ModelLabel] = cards[0].ModelLabel()
		}
	}
	maps.Copy(labels, e.Labels)
	return labels
}

// Imagined is a host that has not answered, empty and as large as it may be. With declaredOnly,
// what it does not declare counts as the least that any machine has.
func (j *Job) Imagined(e *Entry, declaredOnly bool) Host {
	total := wire.Capacity{CPU: e.Site.CPU, Memory: e.Site.Memory, Scratch: e.Site.Scratch}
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
		if e.Site.DetectGPUs && (j.Want.GPU > 0 || j.GPU > 0 || j.Labels[ModelLabel] != "") {
			cards = mostCards
		}
	}
	for id := range cards {
		total.Cards = append(total.Cards, wire.Card{ID: fmt.Sprint(id), Memory: j.Want.GPUMemory, Model: j.Labels[ModelLabel]})
	}
	room := wire.Empty(total)
	return Host{Entry: e, Snapshot: &wire.Snapshot{Capacity: total}, Room: &room, LastResort: true}
}

// mostCards is more than one machine has.
const mostCards = 64
