// Package group is the nodes of one owner and worker name: their ordinals, their leader and their
// number. Masters that work on one group at once agree through its claims alone.
package group
