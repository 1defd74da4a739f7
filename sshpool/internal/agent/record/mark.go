package record

import "time"

// Mark keeps new nodes off a host.
type Mark struct {
	Version int    `json:"version"`
	Drain   bool   `json:"drain,omitempty"`
	Reason  string `json:"reason,omitempty"`
	// StopAt, unless zero, is when the remaining nodes end, by the host's clock.
	StopAt time.Time `json:"stop_at,omitzero"`
}

// String gives the host's state with the reason for it.
func (m Mark) String() string {
	state := "disabled"
	if m.Drain {
		state = "draining"
	}
	if m.Reason != "" {
		state += ": " + m.Reason
	}
	return state
}
