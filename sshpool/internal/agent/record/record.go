package record

// Version is the format of what this build writes.
const Version = 1

// Record is the private side of a node, from its commit until it is pruned.
type Record struct {
	Version int      `json:"version"`
	Boot    string   `json:"boot"`
	Claim   Claim    `json:"claim"`
	Command []string `json:"command"`
	// Workdir is where the worker starts.
	Workdir string  `json:"workdir"`
	Folders Folders `json:"folders"`
	// Kept is set for the node of a job.
	Kept *Kept `json:"kept,omitempty"`
	// Shipped is a digest of the work folder before anything ran in it.
	Shipped  string    `json:"shipped,omitempty"`
	Teardown *Teardown `json:"teardown,omitempty"`
	// Status and End are set once the node has ended.
	Status Status `json:"status,omitzero"`
	End    *End   `json:"end,omitempty"`
	// LogEnd says where the node's output ended, with its last words if the log could not take them.
	LogEnd *Excerpt `json:"log_end,omitempty"`
}

// InUse are the folders that the node really has.
func (r *Record) InUse() Folders {
	folders := r.Folders
	if r.Kept != nil {
		folders.Work, folders.Log = r.Kept.Work, r.Kept.Log
	}
	return folders
}

// Folders are a node's own.
type Folders struct {
	Work    string `json:"work"`
	Log     string `json:"log"`
	Scratch string `json:"scratch"`
	Secrets string `json:"secrets"`
}

// Teardown is what it takes to run a teardown after the supervisor was killed.
type Teardown struct {
	Command  []string          `json:"command"`
	Env      map[string]string `json:"env,omitempty"`
	Vars     map[string]string `json:"vars,omitempty"`
	Login    bool              `json:"login,omitempty"`
	Activate string            `json:"activate,omitempty"`
}

// Excerpt is a part of a log that does not come from its files: a supervisor serves one from
// memory, and an ended node's record has one that reaches to the end of its output.
type Excerpt struct {
	Offset int64 `json:"offset"`
	// Data is whole chunks, in the format of the files.
	Data []byte `json:"data,omitempty"`
	// Trouble is the last error that kept output from the files, if there was one.
	Trouble string `json:"trouble,omitempty"`
}
