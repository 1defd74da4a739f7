package dask

import (
	"context"
	"errors"
	"html"
	"regexp"
	"slices"
	"strings"

	"github.com/pool/pool/elastic"
)

// worker is one Dask worker process.
type worker struct {
	// Name is a number for the workers of a LocalCluster, and the address by default.
	Name    any    `json:"name"`
	Address string `json:"address"`
	// busy does not count the results that it holds: retiring it moves them.
	busy bool
}

// nodeName is a node id, with the suffix that --nworkers gives each process.
var nodeName = regexp.MustCompile(`^([^/]+:\d+)(?:-\d+)?$`)

func (w worker) node() (elastic.NodeID, bool) {
	name, _ := w.Name.(string)
	if match := nodeName.FindStringSubmatch(name); match != nil {
		return elastic.NodeID(match[1]), true
	}
	return "", false
}

// workers takes their tasks from a page meant for people. The API does not tell them, and
// /json/identity.json fails whenever a worker has just finished one.
func (s *Scheduler) workers(ctx context.Context) ([]worker, error) {
	var list struct {
		Workers []worker `json:"workers"`
	}
	if err := s.call(ctx, "api/v1/get_workers", nil, &list); err != nil {
		return nil, err
	}
	page, err := s.fetch(ctx, "info/main/workers.html", nil)
	if err != nil {
		return nil, err
	}
	idle, err := idleOn(string(page))
	for i, w := range list.Workers {
		list.Workers[i].busy = !idle[w.Address]
	}
	return list.Workers, err
}

var (
	row  = regexp.MustCompile(`(?s)<tr\b.*?</tr>`)
	cell = regexp.MustCompile(`(?s)<t[hd]\b[^>]*>(.*?)</t[hd]>`)
	tag  = regexp.MustCompile(`<[^>]*>`)
)

// idleOn finds the addresses that the page's table plainly shows with no task.
func idleOn(page string) (map[string]bool, error) {
	idle, address, tasks := map[string]bool{}, -1, -1
	for _, line := range row.FindAllString(page, -1) {
		var cells []string
		for _, match := range cell.FindAllStringSubmatch(line, -1) {
			cells = append(cells, strings.TrimSpace(html.UnescapeString(tag.ReplaceAllString(match[1], ""))))
		}
		if min(address, tasks) < 0 {
			address, tasks = slices.Index(cells, "Worker"), slices.Index(cells, "Processing")
		} else if max(address, tasks) < len(cells) {
			idle[cells[address]] = cells[tasks] == "0"
		}
	}
	if min(address, tasks) < 0 {
		return nil, errors.New("this version of Dask has no table of workers and their tasks at /info/main/workers.html")
	}
	return idle, nil
}
