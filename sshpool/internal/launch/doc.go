// Package launch is one start. It finds hosts (place.go), reserves room there (reserve.go), sends
// files, commits (commit.go) and waits until the nodes are ready. An attempt that fails is undone
// whole (undo.go), and the start is then planned again if that is safe (retry.go).
package launch
