package wire

import (
	"bytes"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"io/fs"
)

// A message is a frame that holds a word, a newline and a gob. The word is the method's
// name in a call, and one of these in a reply. Gob, unlike JSON, keeps arguments and
// file names that are not UTF-8.
const (
	replyOK     = "ok"
	replyFailed = "failed"
)

// Method ties a call's name to the types of its arguments and its reply.
type Method[Args, Reply any] string

// Error is a failure that the agent reported: the connection is sound.
type Error struct {
	Code Code
	Text string
}

func (e *Error) Error() string { return e.Text }

// Is makes a missing path on a host an fs.ErrNotExist.
func (e *Error) Is(target error) bool { return e.Code == NoFile && target == fs.ErrNotExist }

// Code marks the failures that the master acts on.
type Code string

// The codes of an Error.
const (
	// NoNode: the ledger knows no such node.
	NoNode Code = "no-node"
	// NoFile: the path does not exist.
	NoFile Code = "no-file"
	// Superseded: another holder has adopted the group.
	Superseded Code = "superseded"
)

// HasCode reports whether err is an Error with that code.
func HasCode(err error, code Code) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && e.Code == code
}

// Send writes one message.
func Send(w io.Writer, word string, value any) error {
	payload := bytes.NewBufferString(word + "\n")
	if err := gob.NewEncoder(payload).Encode(value); err != nil {
		return err
	}
	return WriteFrame(w, payload.Bytes())
}

// Receive reads one message, and leaves its value for Decode.
func Receive(r io.Reader) (word string, value []byte, err error) {
	payload, err := ReadFrame(r)
	if err != nil {
		return "", nil, err
	}
	head, value, _ := bytes.Cut(payload, []byte("\n"))
	return string(head), value, nil
}

// Decode unpacks the value of a message.
func Decode[T any](value []byte) (T, error) {
	var v T
	if err := gob.NewDecoder(bytes.NewReader(value)).Decode(&v); err != nil {
		return v, fmt.Errorf("a message makes no sense: %w", err)
	}
	return v, nil
}

// SendReply answers a call with its result or, if that is not nil, its failure.
func SendReply(w io.Writer, result any, failure error) error {
	if failure == nil {
		return Send(w, replyOK, result)
	}
	reported := Error{Text: failure.Error()}
	if coded, ok := errors.AsType[*Error](failure); ok {
		reported.Code = coded.Code
	}
	return Send(w, replyFailed, reported)
}

// ReceiveReply reads the answer to a call. The agent's own failure is an *Error.
func ReceiveReply[T any](r io.Reader) (T, error) {
	var none T
	word, value, err := Receive(r)
	for word == Heartbeat {
		word, value, err = Receive(r)
	}
	switch {
	case err != nil:
		return none, err
	case word == replyOK:
		return Decode[T](value)
	case word != replyFailed:
		return none, errors.New("a reply makes no sense")
	}
	failure, err := Decode[Error](value)
	if err != nil {
		return none, err
	}
	return none, &failure
}
