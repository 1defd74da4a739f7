package wire

import (
	"time"

	"github.com/pool/pool/sshpool/internal/agent/admit"
	"github.com/pool/pool/sshpool/internal/agent/record"
)

// Ref finds a node by its token or, if that is empty, by the pid in its id.
type Ref struct {
	Token string
	PID   int
}

// Usage is what a node's processes really use.
type Usage struct {
	CPU    float64
	Memory int64
	// GPU is the mean utilization of its cards in percent, or record.Unread.
	GPU int
}

// None stands for no arguments or no result.
type None bool

// The calls about the host as a whole.
const (
	// Look takes a snapshot now.
	Look Method[LookArgs, Snapshot] = "look"
	// Declare replaces the site that the connection was opened with, except for its StateDir.
	Declare Method[DeclareArgs, DeclareReply] = "declare"
	// History lists this account's ended nodes, and those that have a record and have yet to end.
	History Method[None, []record.Node] = "history"
	// Measure gives each live node's use, by token.
	Measure Method[None, map[string]Usage] = "measure"
	// SetMark sets or clears this account's mark.
	SetMark Method[MarkArgs, Snapshot] = "mark"
	// Hold renews a holder's leases, after adopting the group if asked to.
	Hold Method[HoldArgs, HoldReply] = "hold"
	// Examine looks for what would trouble nodes on the host.
	Examine Method[ExamineArgs, Examination] = "examine"
	// Clean removes what ended nodes left.
	Clean Method[CleanArgs, CleanReply] = "clean"
	// ForwardAgent listens on a socket that is named by the token, and gives its path. The stream then
	// carries yamux, with a stream from the agent for each client of the socket.
	ForwardAgent Method[string, string] = "forward-agent"
	// Spare keeps Clean from the nodes of a run. Attached nodes begin as if it had been called.
	Spare Method[SpareArgs, None] = "spare"
)

// The calls of a start. Each can be repeated safely.
const (
	// Reserve admits all of the claims or none, or extends their deadline.
	Reserve Method[ReserveArgs, StartReply] = "reserve"
	// Commit gives reservations their supervisors.
	Commit Method[CommitArgs, StartReply] = "commit"
	// Confirm tells the members of a gang that their master is still at work, or is done.
	Confirm Method[ConfirmArgs, None] = "confirm"
	// Abort undoes the start with each token, however far it came or will yet come.
	Abort Method[AbortArgs, StartReply] = "abort"
	// Missing returns the blobs that the cache lacks.
	Missing Method[[]Blob, []Blob] = "missing"
	// Put is followed on its stream by the blobs' bytes.
	Put Method[PutArgs, None] = "put"
)

// The calls about nodes. Those that wait do so for Poll at most.
const (
	// Await waits for nodes to reach a point in their lives, and has a result for each.
	Await Method[AwaitArgs, []Result] = "await"
	// Stop asks nodes to end, and waits for that.
	Stop Method[StopArgs, StopReply] = "stop"
	// Withdraw takes waiting work off the host in one step, and waits for nothing. It reports no failure, as
	// its caller goes on to stop each thing by itself. The reply has a ref for each of the call's, which
	// still finds the node once that has ended.
	Withdraw Method[WithdrawArgs, []Ref] = "withdraw"
	// Read returns a piece of a node's log.
	Read Method[ReadArgs, ReadReply] = "read"
	// Tail returns the end of a node's log.
	Tail Method[TailArgs, ReadReply] = "tail"
	// Input feeds the worker's stdin, and returns how much it has taken in all.
	Input Method[InputArgs, int64] = "input"
	// Signal passes a signal or a new terminal size to the worker.
	Signal Method[SignalArgs, None] = "signal"
	// Fetch's reply is followed on its stream by pieces; see Codec.SendPiece.
	Fetch Method[FetchArgs, None] = "fetch"
	// Dial connects to a port on the node's host. After the reply the stream is that connection.
	Dial Method[DialArgs, None] = "dial"
	// Accept waits for the worker to use its tunnel. After a true reply the stream is that connection.
	Accept Method[Ref, bool] = "accept"
)

// OpenArgs sets up a connection. The agent answers on a stream that it opens itself, which
// goes on to carry a new snapshot whenever the ledger changes, and heartbeats between them.
type OpenArgs struct {
	Site Site
	// Heartbeat is how often the stream must carry something, so that silence means a dead link.
	Heartbeat time.Duration
	LookArgs
}

// Heartbeat is the word of a message that only shows that the agent lives.
const Heartbeat = "heartbeat"

// LookArgs says how long a snapshot may wait for a fresh reading of the GPUs.
type LookArgs struct {
	GPUWait time.Duration
	// AnyReading accepts an old reading: the caller only needs to know which cards exist.
	AnyReading bool
	// CountJobs asks for the snapshot's WaitingJobs.
	CountJobs bool
}

// The waits for nvidia-smi: when GPUs are merely shown, and when they are to be granted.
const (
	GPUGlance = 1500 * time.Millisecond
	GPUStudy  = 10 * time.Second
)

// ConfirmArgs names members of a gang.
type ConfirmArgs struct {
	Tokens []string
	// Final says that the whole gang is ready.
	Final bool
}

// MarkArgs holds the new mark, or none. After, unless zero, is the time until its StopAt or,
// for a reservation, its Until.
type MarkArgs struct {
	Mark  *record.Mark
	After time.Duration
}

// RenewEvery is how often a lease is renewed. The supervisor adds as much to the lease,
// so that the silence counts from when it may have begun, not from the last renewal.
func RenewEvery(lease time.Duration) time.Duration {
	return min(max(lease/10, 100*time.Millisecond), 10*time.Second)
}

// HoldArgs names a holder and its group.
type HoldArgs struct {
	Owner, Worker, Holder string
	// Epoch, unless zero, adopts the group from any holder of a lower one.
	Epoch int64
	// Peek only asks where the holder stands.
	Peek bool
	// Unshown are the tokens of the holder's nodes that the last snapshot lacked. All that the ledger
	// had of them may have been deleted.
	Unshown []string
}

// HoldReply tells a holder where it stands.
type HoldReply struct {
	// Epoch is that of the group's last adoption.
	Epoch      int64
	Superseded bool
}

// ReserveArgs asks for room. The claims all have the same Want.
type ReserveArgs struct {
	Claims []record.Claim
	// Within is how long the reservations last.
	Within time.Duration
	// Extend only moves the deadline of reservations that still stand.
	Extend bool
	// Queue puts the claims that do not fit into the host's queue.
	Queue bool
	// Victims are the tokens of preemptible nodes whose room counts as free. The commit
	// fails unless they have ended.
	Victims []string
	// Place is as in admit.Asker.
	Place string
	// Epoch is the holder's, as in HoldArgs.
	Epoch int64
	// Again marks a repeat after a lost reply. A refusal then also spends the tokens,
	// in case the first call is still on its way.
	Again bool
}

// CommitArgs starts the nodes of reservations.
type CommitArgs struct {
	// Reserve, unless nil, is done first.
	Reserve *ReserveArgs
	Spec    Spec
	Members []Member
	// Victims are as in ReserveArgs.
	Victims []string
	// Wait is how long the reply may wait for the nodes to be ready.
	Wait time.Duration
}

// Member is one node of a commit, with the variables that differ from its peers'.
type Member struct {
	Token string
	Vars  map[string]string
	// Stdin and Terminal replace those of the Spec.
	Stdin    bool
	Terminal *Terminal
}

// AbortArgs names the starts to undo.
type AbortArgs struct {
	Tokens []string
	// Unanswered is set if a commit got no reply, and so may yet arrive or still be at work.
	Unanswered bool
	// Holder, unless empty, spares the nodes that another holder has adopted.
	Holder string
}

// Lapsed is the refusal of a commit whose reservation is gone. Unlike any other, it may come after
// nodes were made.
const Lapsed = "the reservation has lapsed, or was lost with its connection"

// CalledOff is the reason given for a node that an abort ended.
const CalledOff = "its start was called off"

// StartReply holds a refusal, or a node for each token. A commit that lapses or fails midway still
// names the nodes that it has launched, as their records may not last until the master asks.
type StartReply struct {
	Refusal  string
	Failure  *Error
	Nodes    []record.Node
	Snapshot Snapshot
}

// Until is a point in a node's life. An ended node is past all of them.
type Until int

// The points to wait for.
const (
	Now Until = iota
	Ready
	Ended
)

// AwaitArgs names nodes and what to wait for.
type AwaitArgs struct {
	Refs  []Ref
	Until Until
}

// Result is a node as it now is, or why it cannot be found or stopped.
type Result struct {
	Node    record.Node
	Failure *Error
}

// OwnGrace as a stop's Grace gives each node the grace that it was started with.
const OwnGrace time.Duration = -1

// StopArgs names nodes, and why they end.
type StopArgs struct {
	Refs   []Ref
	Grace  time.Duration
	Cause  record.Cause
	Reason string
	// Worker, unless empty, refuses any node that is not of that worker and Owner.
	Owner, Worker string
	// Holder, unless empty, is refused as Superseded once another has adopted that worker's
	// nodes. Epoch is as in HoldArgs.
	Holder string
	Epoch  int64
}

// WithdrawArgs is all that one stop ends on a host.
type WithdrawArgs struct {
	// Of the Nodes, only those that are queued are told to end.
	Nodes   StopArgs
	Edits   []EditArgs
	Cancels []CancelArgs
}

// StopReply has a result for each ref.
type StopReply struct {
	Results  []Result
	Snapshot Snapshot
}

// InputArgs is stdin from an offset on, so that a repeat doubles nothing.
type InputArgs struct {
	Ref Ref
	// Exec, unless empty, is the id of a command beside the worker, which gets this in its place.
	Exec   string
	Offset int64
	Data   []byte
	Close  bool
}

// SignalArgs holds a signal's name, such as "SIGINT", or else a terminal's new size.
type SignalArgs struct {
	Ref Ref
	// Exec is as in InputArgs.
	Exec   string
	Signal string
	Resize Terminal
}

// DialArgs names a port; 0 is the node's own.
type DialArgs struct {
	Ref  Ref
	Port int
}

// CleanArgs says how much to remove.
type CleanArgs struct {
	Owner string
	// Worker and Tags, unless empty, must match too.
	Worker string
	Tags   map[string]string
	// OlderThan spares the nodes that ended less long ago.
	OlderThan time.Duration
	// All removes every owner's, and the agent and the ledger too. It is refused while nodes run.
	All    bool
	DryRun bool
}

// Narrowed reports whether only some of the owner's nodes are to go.
func (a CleanArgs) Narrowed() bool { return a.Worker != "" || len(a.Tags) > 0 || a.OlderThan > 0 }

// CleanReply says what went, even if not all could.
type CleanReply struct {
	Leftovers []Leftover
	Spared    []Spared
	Failure   string
}

// Spared is a node that Clean left alone although it has ended.
type Spared struct {
	PID int
	Why string
}

// SpareArgs names the nodes of a run. They are spared for SpareTerm, or until Done.
type SpareArgs struct {
	Tokens []string
	Done   bool
}

// SpareTerm is how long a node with that lease is spared with no word from its run. It is
// never short, as a run that is cut off goes on trying to fetch for a while.
func SpareTerm(lease time.Duration) time.Duration { return max(lease, 5*time.Minute) }

// Leftover is something that Clean removed, or would.
type Leftover struct {
	Path string
	Size int64
}

// ExamineArgs says whether to turn on linger and have jobs resume at boot first.
type ExamineArgs struct{ Fix bool }

// Examination is what a host can say about its own fitness.
type Examination struct {
	// Changes says what a fix has changed.
	Changes  []string
	Clock    time.Time
	Detected admit.Capacity
	// Each of these is sound if its Problem is empty.
	Folders, Profile, Container, Logout, Reboot, Sharing Finding
}

// Finding is the result of one check.
type Finding struct {
	Detail, Problem, Fix string
	// Minor problems may be what the user wants.
	Minor bool
}

// Warning is the problem and its fix in one line, or empty.
func (f Finding) Warning() string {
	if f.Problem == "" {
		return ""
	}
	return f.Problem + "; " + f.Fix
}
