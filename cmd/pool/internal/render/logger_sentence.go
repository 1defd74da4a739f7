package render

import (
	"fmt"
	"log/slog"
	"slices"
	"strings"
)

// sentenceOf words a record of the Scaler's for a person, and returns the attributes that are still
// to be shown. Any other record keeps its message, and all of its attributes.
func sentenceOf(record slog.Record) (sentence string, rest []slog.Attr) {
	rest = slices.Collect(record.Attrs)
	take := func(key string) any {
		at := slices.IndexFunc(rest, func(attr slog.Attr) bool { return attr.Key == key })
		if at < 0 {
			return ""
		}
		value := rest[at].Value.Resolve().Any()
		rest = slices.Delete(rest, at, at+1)
		return value
	}
	switch message := record.Message; message {
	case "adopted nodes":
		count, _ := take("count").(int64)
		sentence = "adopted " + Count(int(count), "node")
	case "an earlier master may have left nodes on silent hosts":
		hosts, _ := take("hosts").([]string)
		sentence = fmt.Sprintf("an earlier master may have left nodes on %s; starting none for up to %v, as %v",
			strings.Join(hosts, ", "), take("wait"), take("error"))
	case "started node", "lost contact with node":
		take("request")
		sentence = fmt.Sprintf("%s %v", message, take("node"))
	case "stopping node", "cordoned node":
		sentence = fmt.Sprintf("%s %v: %v", message, take("node"), take("reason"))
	case "a node has ended", "a node ended as soon as it was ready":
		sentence = fmt.Sprintf("node %v %s", take("node"), strings.TrimPrefix(message, "a node "))
	case "waiting for room", "cannot start a node", "cannot cordon a node", "cannot retire a node", "cannot stop a node",
		"cannot read the queue", "cannot list the nodes", "polling the nodes, as they cannot be watched":
		// A command has one worker, so its request is no news, and an error names its node if that matters.
		take("request")
		take("node")
		sentence = fmt.Sprintf("%s: %v", message, take("error"))
	default:
		sentence = message
	}
	return sentence, rest
}
