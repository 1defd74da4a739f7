package main

import "github.com/pool/pool/elastic"

// A worker sends a hello, and then a result for each task that it gets. Each is a line of JSON.
type (
	hello struct {
		Node elastic.NodeID `json:"node"`
		CPU  int            `json:"cpu"`
	}
	task struct {
		Line    int    `json:"line"`
		Command string `json:"command"`
		// request is for the master alone.
		request elastic.Request
	}
	result struct {
		Line   int            `json:"line"`
		Node   elastic.NodeID `json:"node"`
		Output string         `json:"output"`
		Error  string         `json:"error,omitempty"`
	}
)
