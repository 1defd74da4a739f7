package record

import "slices"

// Offer is what a master's inventory lets a sweep use of a host. Zero amounts are detected.
type Offer struct {
	// Generation rises with each change, so that one which rests on an old reading does nothing.
	Generation int64    `json:"generation"`
	CPU        int      `json:"cpu,omitempty"`
	Memory     int64    `json:"memory,omitempty"`
	Scratch    int64    `json:"scratch,omitempty"`
	GPUs       []string `json:"gpus,omitempty"`
	DetectGPUs bool     `json:"detect_gpus,omitempty"`
	GPUIgnore  []string `json:"gpu_ignore,omitempty"`
	Exclusive  bool     `json:"exclusive,omitempty"`
}

// Same compares all but the generations.
func (o Offer) Same(other Offer) bool {
	sameAmounts := o.CPU == other.CPU && o.Memory == other.Memory && o.Scratch == other.Scratch
	sameCards := o.DetectGPUs == other.DetectGPUs && slices.Equal(o.GPUs, other.GPUs) && slices.Equal(o.GPUIgnore, other.GPUIgnore)
	return sameAmounts && sameCards && o.Exclusive == other.Exclusive
}
