// Package attach joins this process to nodes: a run in the foreground, logs, copies, tunnels and
// forwards. Output, input and copies go by offset, so a lost connection loses and doubles nothing.
package attach
