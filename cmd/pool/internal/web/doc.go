// Package web is pool serve: a read-only page, its JSON and Prometheus metrics.
//
// One loop asks the hosts, and every request is answered from its latest sample. So no
// number of viewers adds to the hosts' work, and a slow host never holds up a request.
package web
