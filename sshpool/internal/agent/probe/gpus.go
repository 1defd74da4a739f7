//go:build linux

package probe

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/ledger"
	"github.com/pool/pool/sshpool/internal/agent/proc"
	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/wire"
)

// A reading is fresh for a moment, and is trusted for a while when no newer one comes.
const (
	freshFor   = time.Second
	trustedFor = 30 * time.Second
)

// ReadGPUsCommand is the agent's subcommand that runs ReadGPUs.
const ReadGPUsCommand = "gpus"

// GPUs gives the state of the cards without ever waiting longer than asked.
type GPUs struct {
	path, boot string
	children   *proc.Children
	installed  bool
}

// NewGPUs keeps its readings in the account's ledger folder.
func NewGPUs(l *ledger.Ledger, children *proc.Children) *GPUs {
	_, err := exec.LookPath(nvidiaSMI)
	return &GPUs{path: filepath.Join(l.Dir, "gpus.json"), boot: l.Boot, children: children, installed: err == nil}
}

// Refresh starts a reading if the last is not fresh, and waits for it as long as it may.
func (g *GPUs) Refresh(how wire.LookArgs) {
	if !g.installed {
		return
	}
	last := load(g.path, g.boot).At
	if last != 0 && (how.AnyReading || proc.Uptime()-last < freshFor) {
		return
	}
	reader := proc.Command{Path: "/proc/self/exe", Args: []string{"pool-agent", ReadGPUsCommand, g.path, g.boot}, Env: os.Environ(), Dir: "/"}
	if _, err := g.children.Start(reader); err != nil {
		return
	}
	for deadline := time.Now().Add(how.GPUWait); time.Now().Before(deadline) && load(g.path, g.boot).At == last; {
		time.Sleep(5 * time.Millisecond)
	}
}

// cards are the last known, and why their state is not known, if so.
func (g *GPUs) cards(claims []record.Node) ([]record.Card, string) {
	if !g.installed {
		return nil, "nvidia-smi is not installed"
	}
	last := load(g.path, g.boot)
	if last.At == 0 || proc.Uptime()-last.At > trustedFor {
		last.Failure = cmp.Or(last.Failure, "nvidia-smi has not answered")
	}
	for i := range last.Cards {
		card := &last.Cards[i]
		if card.Unreadable = last.Failure; card.Unreadable != "" {
			card.MemoryUsed, card.Utilization = record.Unread, record.Unread
		}
		for _, user := range last.Users {
			if user.UUID == card.UUID && user.outside(*card, claims) {
				card.Outsider = user.Account
			}
		}
	}
	return last.Cards, last.Failure
}

// outside reports whether the process still runs, and is not of a node that holds the card.
func (u cardUser) outside(card record.Card, claims []record.Node) bool {
	if u.Seen && !proc.Exists(u.PID) {
		return false
	}
	return !slices.ContainsFunc(claims, func(n record.Node) bool {
		// A process that cannot be seen is taken for the holder's.
		return card.In(n.Grant.GPUs) && (n.TreeID == u.Mark || u.Account == "someone")
	})
}

func (g *GPUs) detected(claims []record.Node) ([]record.Card, string) {
	if !g.installed {
		return nil, ""
	}
	cards, failure := g.cards(claims)
	for i := range cards {
		cards[i].Withheld = failure != ""
	}
	return cards, failure
}

// declared cards are handed out even when nvidia-smi cannot describe them.
func (g *GPUs) declared(ids []string, claims []record.Node) []record.Card {
	known, failure := g.cards(claims)
	cards := make([]record.Card, len(ids))
	for i, id := range ids {
		cards[i] = record.Card{
			ID: id, Memory: record.Unread, MemoryUsed: record.Unread, Utilization: record.Unread,
			Unreadable: cmp.Or(failure, "nvidia-smi does not list it"),
		}
		// A card declared by UUID goes by its index, as it does for other masters.
		if at := slices.IndexFunc(known, func(c record.Card) bool { return c.In([]string{id}) }); at >= 0 {
			cards[i] = known[at]
		}
	}
	return cards
}
