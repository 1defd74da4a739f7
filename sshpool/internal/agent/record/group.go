package record

import "slices"

// Group says who last adopted the nodes of one owner and worker name.
type Group struct {
	Version int    `json:"version"`
	Holder  string `json:"holder"`
	Epoch   int64  `json:"epoch"`
	// Former are the last holders that lost nodes to an adoption.
	Former []string `json:"former,omitempty"`
}

// Outranks reports whether the group belongs to another holder than this one. Two that
// adopt at once may pick the same epoch; then every host prefers the same one of them.
func (g Group) Outranks(holder string, epoch int64) bool {
	// A holder raises its epoch as hosts answer its adoption, so a call of its own can arrive
	// with a lower one than the host has.
	if g.Holder == holder {
		return false
	}
	if epoch == 0 {
		return slices.Contains(g.Former, holder)
	}
	return g.Epoch > epoch || (g.Epoch == epoch && g.Holder > holder)
}

// YieldsTo reports whether the holder has a better title to the group than the one on record.
func (g Group) YieldsTo(holder string, epoch int64) bool {
	if g.Holder == holder {
		return epoch > g.Epoch
	}
	return epoch > 0 && !g.Outranks(holder, epoch)
}
