//go:build linux

package probe

import (
	"cmp"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/ledger"
	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/system"
	"github.com/pool/pool/sshpool/internal/agent/wire"
)

// A reading is fresh for a moment, and is trusted for a while when no newer one comes.
const (
	freshFor   = time.Second
	trustedFor = 30 * time.Second
)

// ReadGPUsCommand is the agent's subcommand that runs ReadGPUs.
const ReadGPUsCommand = "gpus"

// gpus gives the state of the cards without ever waiting longer than asked. It keeps its readings
// in the account's ledger folder.
type gpus struct {
	sys       *system.System
	ledger    *ledger.Ledger
	installed func() bool
}

func newGPUs(sys *system.System, l *ledger.Ledger) *gpus {
	installed := func() bool {
		return slices.ContainsFunc(filepath.SplitList(sys.Getenv("PATH")), func(dir string) bool {
			info, err := sys.Disk.Stat(filepath.Join(dir, nvidiaSMI))
			return err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0
		})
	}
	return &gpus{sys: sys, ledger: l, installed: sync.OnceValue(installed)}
}

func (g *gpus) path() string { return filepath.Join(g.ledger.Dir, "gpus.json") }

func (g *gpus) load() reading {
	var stored reading
	if g.ledger.ReadJSON(g.path(), &stored) != nil || stored.Boot != g.sys.Boot {
		return reading{}
	}
	return stored
}

// refresh starts a reading if the last is not fresh, and waits for it as long as it may.
func (g *gpus) refresh(how wire.LookArgs) {
	if !g.installed() {
		return
	}
	last := g.load().At
	if last != 0 && (how.AnyReading || g.sys.Clock.Uptime()-last < freshFor) {
		return
	}
	if _, err := g.sys.Launcher.Start(g.sys.Agent(ReadGPUsCommand, g.ledger.StateDir)); err != nil {
		return
	}
	// The reading may come from another agent's child, which gives this one no event.
	for deadline := time.Now().Add(how.GPUWait); time.Now().Before(deadline) && g.load().At == last; {
		time.Sleep(5 * time.Millisecond)
	}
}

// cards are the last known, and why their state is not known, if so.
func (g *gpus) cards(claims []record.Node) ([]record.Card, string) {
	if !g.installed() {
		return nil, "nvidia-smi is not installed"
	}
	last := g.load()
	if last.At == 0 || g.sys.Clock.Uptime()-last.At > trustedFor {
		last.Failure = cmp.Or(last.Failure, "nvidia-smi has not answered")
	}
	for i := range last.Cards {
		card := &last.Cards[i]
		if card.Unreadable = last.Failure; card.Unreadable != "" {
			card.MemoryUsed, card.Utilization = record.Unread, record.Unread
		}
		for _, user := range last.Users {
			if user.UUID == card.UUID && g.outside(user, *card, claims) {
				card.Outsider = user.Account
			}
		}
	}
	return last.Cards, last.Failure
}

// outside reports whether the process still runs, and is not of a node that holds the card.
func (g *gpus) outside(u cardUser, card record.Card, claims []record.Node) bool {
	if u.Seen && !g.sys.Table.Exists(u.PID) {
		return false
	}
	return !slices.ContainsFunc(claims, func(n record.Node) bool {
		// A process that cannot be seen is taken for the holder's.
		return card.In(n.Grant.GPUs) && (n.TreeID == u.TreeID || u.Account == "someone")
	})
}

func (g *gpus) detected(claims []record.Node) ([]record.Card, string) {
	if !g.installed() {
		return nil, ""
	}
	cards, failure := g.cards(claims)
	for i := range cards {
		cards[i].Withheld = failure != ""
	}
	return cards, failure
}

// declared cards are handed out even when nvidia-smi cannot describe them.
func (g *gpus) declared(ids []string, claims []record.Node) []record.Card {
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
