// Package fleet is the hosts of an inventory and the nodes on them. It surveys them, which stops
// no node, tells of their changes, and waits for and stops nodes on many hosts at once.
package fleet
