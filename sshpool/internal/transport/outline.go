package transport

import (
	"fmt"
	"net/netip"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"
)

// outlineLife bounds how long a config file that is new, and so has no stamp, goes unnoticed.
const outlineLife = 30 * time.Second

// outline knows of an ssh config only which hosts it could treat differently. It never yields a
// setting, and whenever it is in doubt, ssh is asked.
type outline struct {
	files  []string
	stamps []stamp
	made   time.Time

	blocks []block
	// opaque says that more than Host patterns decide.
	opaque bool

	answers sync.Map // shareKey to answer
}

// block is a Host line and the lines below it.
type block struct {
	patterns []string
	// personal says that its settings change a host's name, or derive from it.
	personal bool
}

var (
	// ssh lowers the case of other names, and rewrites numbers such as 127.1.
	plainName = regexp.MustCompile(`^[a-z][a-z0-9._-]*$`)
	matchAll  = regexp.MustCompile(`^(?i:((final|canonical)\s+)?all)$`)
	// configLine is a keyword and the rest.
	configLine = regexp.MustCompile(`^([A-Za-z0-9]+)[\s=]+(.*)$`)
)

func readOutline(files []string) *outline {
	o := &outline{files: files, stamps: stampAll(files), made: time.Now()}
	for _, file := range files {
		text, err := os.ReadFile(file)
		o.opaque = o.opaque || err != nil
		o.add(string(text))
	}
	return o
}

func (o *outline) add(text string) {
	// An included file begins within a block of another, so its first lines may be for anyone.
	o.blocks = append(o.blocks, block{patterns: []string{"*"}})
	for line := range strings.Lines(text) {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		parts := configLine.FindStringSubmatch(line)
		if parts == nil {
			o.opaque = true
			return
		}
		current, rest := &o.blocks[len(o.blocks)-1], parts[2]
		switch strings.ToLower(parts[1]) {
		case "host":
			o.opaque = o.opaque || strings.ContainsAny(rest, `"'\`)
			rest, _, _ = strings.Cut(strings.ReplaceAll(rest, "\t", " "), " #")
			o.blocks = append(o.blocks, block{patterns: strings.Fields(rest)})
		case "match":
			o.opaque = o.opaque || !matchAll.MatchString(rest)
			o.blocks = append(o.blocks, block{patterns: []string{"*"}})
		case "include":
			o.opaque = o.opaque || strings.Contains(rest, "%")
		case "hostname", "canonicalizehostname":
			current.personal = true
		case "proxycommand", "controlpath": // We expand the tokens of one, and do not use the other.
		default:
			current.personal = current.personal || strings.Contains(rest, "%")
		}
	}
}

func (o *outline) fresh() bool {
	return time.Since(o.made) < outlineLife && slices.Equal(o.stamps, stampAll(o.files))
}

// shareKey is equal for targets that ssh would give the same answer, but for their own name,
// port and user. It is false for a target that needs an answer of its own.
func (o *outline) shareKey(t Target) (string, bool) {
	addr, err := netip.ParseAddr(t.Hostname)
	plain := plainName.MatchString(t.Hostname) || err == nil && addr.String() == t.Hostname
	if o.opaque || !plain {
		return "", false
	}
	var matched []int
	for i, b := range o.blocks {
		if matchPatterns(b.patterns, t.Hostname) {
			if b.personal {
				return "", false
			}
			matched = append(matched, i)
		}
	}
	return fmt.Sprintf("%q %q %t %t %v", t.Config, t.KeyFile, t.Port != 0, t.User != "", matched), true
}
