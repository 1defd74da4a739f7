package sshpool

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/fleet"
	"github.com/pool/pool/sshpool/internal/remote"
)

// UsageKey is what a [UsageReport] has a row for.
type UsageKey string

// The keys of a report.
const (
	ByAccount UsageKey = "account"
	ByOwner   UsageKey = "owner"
	ByWorker  UsageKey = "worker"
	ByHost    UsageKey = "host"
)

// UsageOptions say what Usage adds up.
type UsageOptions struct {
	// Since begins the period, by each host's clock; it ends now. Zero takes all that the hosts have kept.
	Since time.Time
	// By is [ByAccount] unless it is set.
	By UsageKey
	// Owner, unless empty, counts only the nodes of that owner, on any account.
	Owner string
	// Daily fills in the Days of each row.
	Daily bool
}

// UsageReport is who has held what. Its JSON is that of pool usage --json.
type UsageReport struct {
	// Usage has the most GPU time first, and then the most CPU time.
	Usage []UsageRow `json:"usage"`
	// Unreachable names the hosts that are not counted.
	Unreachable []string `json:"unreachable"`
	// Problems has a sentence for each of those, and for each journal that could not be read in full.
	Problems []string `json:"problems"`
}

// UsageRow is what the nodes of one key held within the period, whether or not they computed.
type UsageRow struct {
	// Key is "(others)" for the sum of the smallest, where one account has very many names on a host.
	Key string `json:"key"`
	// Nodes counts those that held their share at some time in the period.
	Nodes      int     `json:"nodes"`
	CPUSeconds float64 `json:"cpu_seconds"`
	// GPUSeconds has a card with a gpu_share of N at 1/N for each of its nodes.
	GPUSeconds float64 `json:"gpu_seconds"`
	// GPUMeasuredSeconds is the part of GPUSeconds for which the cards' utilization is known.
	// GPUBusySeconds is that part times the utilization.
	GPUMeasuredSeconds float64 `json:"gpu_measured_seconds"`
	GPUBusySeconds     float64 `json:"gpu_busy_seconds"`
	// Days has the same days in each row, oldest first: those of the period, but no more than the last 366.
	Days []UsageDay `json:"days,omitempty"`
}

// UsageDay is a row's part of one day.
type UsageDay struct {
	// Start is midnight in the location of [UsageOptions.Since].
	Start      time.Time `json:"start"`
	CPUSeconds float64   `json:"cpu_seconds"`
	GPUSeconds float64   `json:"gpu_seconds"`
}

// tallyTime allows for the journals of many accounts on a busy host.
const tallyTime = 30 * time.Second

// Usage adds up what the nodes of all accounts have held, live ones too. A host that does not answer is
// no error, and neither is the context's deadline: the hosts that have not answered by then are Unreachable.
func (p *Pool) Usage(ctx context.Context, options UsageOptions) (UsageReport, error) {
	by, known := map[UsageKey]wire.TallyKey{
		ByAccount: wire.ByAccount,
		ByOwner:   wire.ByOwner,
		ByWorker:  wire.ByWorker,
		ByHost:    wire.ByHost,
	}[cmp.Or(options.By, ByAccount)]
	if !known {
		return UsageReport{}, mistake("usage goes by account, owner, worker or host")
	}
	args := wire.TallyArgs{Since: options.Since, By: by, Owner: options.Owner}
	if options.Daily {
		args.Days = midnights(options.Since, time.Now())
	}

	hosts := p.fleet.Hosts()
	replies := make([]wire.TallyReply, len(hosts))
	errs := fleet.Each(hosts, func(i int, host *fleet.Host) (err error) {
		replies[i], err = remote.Call(ctx, host.Host, wire.Tally, args, tallyTime)
		return err
	})
	if errors.Is(ctx.Err(), context.Canceled) {
		return UsageReport{}, ctx.Err()
	}
	if err := p.fleet.Closed(); err != nil {
		return UsageReport{}, err
	}

	report := UsageReport{Unreachable: []string{}, Problems: []string{}}
	sums := usageSums{days: args.Days, rows: map[string]*UsageRow{}}
	// Each name of a machine shows all of its accounts, so the first that answers stands for it.
	counted := map[string]bool{}
	for i, host := range hosts {
		switch reply := replies[i]; {
		case errs[i] != nil:
			report.Unreachable = append(report.Unreachable, host.Name())
			report.Problems = append(report.Problems, errs[i].Error())
		case !counted[reply.Ledger]:
			counted[reply.Ledger] = true
			for _, row := range reply.Rows {
				if by == wire.ByHost {
					row.Key = host.Name()
				}
				sums.add(row)
			}
			for _, problem := range reply.Problems {
				report.Problems = append(report.Problems, host.Name()+": "+problem)
			}
		}
	}
	report.Usage = sums.largestFirst()
	return report, nil
}

// midnights begin the days of a period.
func midnights(since, now time.Time) (days []time.Time) {
	const most = 366
	year, month, today := now.In(since.Location()).Date()
	for back := range most {
		midnight := time.Date(year, month, today-back, 0, 0, 0, 0, since.Location())
		days = append(days, midnight)
		if !midnight.After(since) {
			break
		}
	}
	slices.Reverse(days)
	return days
}

// usageSums adds up the hosts' rows by their keys.
type usageSums struct {
	days []time.Time
	rows map[string]*UsageRow
}

func (s usageSums) add(part wire.TallyRow) {
	row := s.rows[part.Key]
	if row == nil {
		row = &UsageRow{Key: part.Key}
		for _, start := range s.days {
			row.Days = append(row.Days, UsageDay{Start: start})
		}
		s.rows[part.Key] = row
	}
	row.Nodes += max(part.Nodes, 0)
	addSeconds(&row.CPUSeconds, part.CPUSeconds)
	addSeconds(&row.GPUSeconds, part.GPUSeconds)
	addSeconds(&row.GPUMeasuredSeconds, part.MeasuredSeconds)
	addSeconds(&row.GPUBusySeconds, part.BusySeconds)
	for i := range min(len(part.Days), len(row.Days)) {
		addSeconds(&row.Days[i].CPUSeconds, part.Days[i].CPUSeconds)
		addSeconds(&row.Days[i].GPUSeconds, part.Days[i].GPUSeconds)
	}
}

// addSeconds keeps whole milliseconds. It passes over what no sound host sends, as JSON has no NaN or infinity.
func addSeconds(sum *float64, seconds float64) {
	if seconds > 0 && seconds < 1e30 {
		*sum = math.Round((*sum+seconds)*1000) / 1000
	}
}

func (s usageSums) largestFirst() []UsageRow {
	rows := make([]UsageRow, 0, len(s.rows))
	for _, row := range s.rows {
		rows = append(rows, *row)
	}
	slices.SortFunc(rows, func(a, b UsageRow) int {
		return cmp.Or(cmp.Compare(b.GPUSeconds, a.GPUSeconds), cmp.Compare(b.CPUSeconds, a.CPUSeconds), cmp.Compare(a.Key, b.Key))
	})
	return rows
}
