package api

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"time"

	"github.com/pool/pool/cmd/pool/internal/rpc"
	"github.com/pool/pool/elastic"
	"github.com/pool/pool/internal/parse"
	"github.com/pool/pool/sshpool"
)

type noParams struct{}

// callParams name another call that is running.
type callParams struct {
	Call rpc.ID `json:"call,omitempty"`
}

// duration is written as in a config file.
type duration time.Duration

func (d *duration) UnmarshalJSON(text []byte) error {
	if string(text) == "null" {
		return nil
	}
	parsed, err := parse.Duration(strings.Trim(string(text), `"`))
	*d = duration(parsed)
	return err
}

// idList mixes the ids of nodes, sweeps and jobs.
type idList []string

func (ids idList) split() (nodes []elastic.NodeID, jobs []sshpool.JobID) {
	for _, id := range ids {
		if sshpool.JobID(id).Valid() {
			jobs = append(jobs, sshpool.JobID(id))
		} else {
			nodes = append(nodes, elastic.NodeID(id))
		}
	}
	return nodes, jobs
}

func mistake(format string, args ...any) error {
	return &sshpool.ConfigError{Problems: []string{fmt.Sprintf(format, args...)}}
}

// typeError speaks of JSON's types, where encoding/json speaks of Go's.
func typeError(err *json.UnmarshalTypeError) error {
	if err.Field == "" {
		return errors.New("it takes an object")
	}
	words := map[reflect.Kind]string{reflect.Bool: "true or false", reflect.Int: "a whole number", reflect.Int64: "a whole number", reflect.String: "a string", reflect.Slice: "a list"}
	name := err.Field[strings.LastIndexByte(err.Field, '.')+1:]
	return fmt.Errorf("%s takes %s, and got %s", name, cmp.Or(words[err.Type.Kind()], "an object"), err.Value)
}
