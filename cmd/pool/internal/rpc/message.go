// Package rpc is one end of JSON-RPC 2.0 on a pair of streams, with a message on each line.
// Either end may call the other. It knows nothing of pool's methods.
package rpc

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"unicode/utf8"
)

const version = "2.0"

// The codes that JSON-RPC defines.
const (
	CodeParse         = -32700
	CodeInvalid       = -32600
	CodeNoMethod      = -32601
	CodeInvalidParams = -32602
	CodeInternal      = -32603
)

// Error is the error of a response.
type Error struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
	Data    any    `json:"data,omitempty"`
}

func (e *Error) Error() string { return e.Message }

// Errorf is an error in the use of the protocol.
func Errorf(code int, format string, args ...any) *Error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...), Data: map[string]string{"kind": "protocol"}}
}

// ID is the JSON text of a request's id, in one spelling. It is empty for a notification.
type ID string

// unknownID answers a message whose id cannot be told.
const unknownID ID = "null"

// MarshalJSON writes the id as it came.
func (id ID) MarshalJSON() ([]byte, error) { return []byte(id), nil }

// UnmarshalJSON takes a string, a number or null.
func (id *ID) UnmarshalJSON(text []byte) error {
	var name string
	switch text[0] {
	case '{', '[', 't', 'f':
		return errors.New("an id is a string or a number")
	case '"':
		// A cancellation may escape the same string differently.
		_ = json.Unmarshal(text, &name)
		text, _ = json.Marshal(name)
	}
	*id = ID(text)
	return nil
}

// message is a request, a notification or a response.
type message struct {
	Version string          `json:"jsonrpc"`
	ID      ID              `json:"id,omitempty"`
	Method  string          `json:"method,omitempty"`
	Params  json.RawMessage `json:"params,omitempty"`
	Result  json.RawMessage `json:"result,omitempty"`
	Error   *Error          `json:"error,omitempty"`
}

func (m message) isResponse() bool { return m.Method == "" && (m.Result != nil || m.Error != nil) }

func failure(id ID, err *Error) *message { return &message{Version: version, ID: id, Error: err} }

func decode(text []byte) (message, *Error) {
	var m message
	err := json.Unmarshal(text, &m)
	switch {
	case !utf8.Valid(text):
		return m, Errorf(CodeParse, "the message is not UTF-8")
	case errors.As(err, new(*json.SyntaxError)):
		return m, Errorf(CodeParse, "the line is not JSON: %v", err)
	case err != nil:
		return m, Errorf(CodeInvalid, "the message is not JSON-RPC: %v", err)
	case m.Version != version:
		return m, Errorf(CodeInvalid, `the message needs "jsonrpc": "2.0"`)
	case m.Method == "" && !m.isResponse():
		return m, Errorf(CodeInvalid, `the message needs a "method"`)
	}
	return m, nil
}

// salvage reads the members of a message that is malformed or cut off, as far as they go, so that
// its sender can be told which call has failed.
func salvage(text []byte) (id ID, isResponse bool) {
	id = unknownID
	decoder := json.NewDecoder(bytes.NewReader(text))
	if open, _ := decoder.Token(); open != json.Delim('{') {
		return id, false
	}
	for {
		key, err := decoder.Token()
		isResponse = isResponse || key == "result" || key == "error"
		var member any = new(json.RawMessage)
		if key == "id" {
			member = &id
		}
		if err != nil || decoder.Decode(member) != nil {
			return id, isResponse
		}
	}
}
