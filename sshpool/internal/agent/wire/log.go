package wire

// MaxLog is more than a log ever holds.
const MaxLog = 40 << 20

// ReadArgs asks for the log from an offset that an earlier reply gave, or from 0.
type ReadArgs struct {
	Ref    Ref
	Offset int64
	// Follow waits for output if there is none yet.
	Follow bool
	// Consume lets an attached node's supervisor drop all before Offset.
	Consume bool
}

// TailArgs asks for the last lines of a log. Bytes, unless zero, is the most that they may take.
type TailArgs struct {
	Ref          Ref
	Lines, Bytes int
}

// ReadReply is a piece of a log.
type ReadReply struct {
	Chunks []Chunk
	Next   int64
	// Skipped is about how much is missing before the chunks, and Why gives the cause.
	Skipped int64
	Why     string
	// Ended is set when the node has ended and this is the last of its log.
	Ended bool
}

// Chunk is output of one stream.
type Chunk struct {
	Stderr bool
	Data   []byte
}
