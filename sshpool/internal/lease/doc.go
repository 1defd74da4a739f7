// Package lease is a master's hold on its nodes: it renews their leases, adopts a group from an
// earlier master, and notices when a later one has done the same to it.
package lease
