package workerkey

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pool/pool/deploy"
)

var update = flag.Bool("update", false, "write the schema's and the docs' parts that derive from the table")

func TestGeneratedFilesMatchTheTable(t *testing.T) {
	keys := Table(new(deploy.Worker))
	const (
		schemaHead = "\"A description of what to run.\",\n      \"type\": [\"object\", \"null\"],\n      \"properties\": {\n"
		docsHead   = "<!-- go generate ./internal/workerkey writes this table. -->\n\n"
	)
	for _, file := range []struct{ name, head, text, tail string }{
		{"pool.schema.json", schemaHead, schemaProperties(keys), "\n      },\n"},
		{"docs/config.md", docsHead, keyTable(t, keys), "\n\n"},
		{"docs/commands.md", docsHead, flagTable(keys), "\n\n"},
	} {
		path := filepath.Join("..", "..", file.name)
		data, err := os.ReadFile(path)
		require.NoError(t, err)
		before, rest, found := strings.Cut(string(data), file.head)
		require.True(t, found, "%s lacks %q", file.name, file.head)
		written, after, _ := strings.Cut(rest, file.tail)
		if *update {
			require.NoError(t, os.WriteFile(path, []byte(before+file.head+file.text+file.tail+after), 0o644))
		} else {
			assert.Equal(t, file.text, written, "%s is stale: run go generate ./internal/workerkey", file.name)
		}
	}
}

// sentences joins a key's Help and Note.
func sentences(key Key) string {
	return strings.TrimSpace(strings.ToUpper(key.Help[:1]) + key.Help[1:] + ". " + key.Note)
}

// example is the key's, or for a switch the opposite of its default.
func example(key Key) string {
	if key.Form == "boolean" {
		return strconv.FormatBool(key.Default != "true")
	}
	return key.Example
}

func schemaProperties(keys Keys) string {
	var properties []string
	for _, key := range keys {
		if key.Name == "" {
			continue
		}
		description := strings.ReplaceAll(sentences(key), "`", "")
		if key.Default != "" {
			description += " Default: " + key.Default + "."
		}
		form := fmt.Sprintf(`"$ref": "#/$defs/%s"`, key.Form)
		if key.Words != nil {
			form = fmt.Sprintf(`"anyOf": [{%s}, {"enum": ["%s"]}]`, form, strings.Join(key.Words, `", "`))
		}
		properties = append(properties, fmt.Sprintf(`        %q: {
          "description": %q,
          %s,
          "examples": [%s]
        }`, key.Name, description, form, example(key)))
	}
	return strings.Join(properties, ",\n")
}

// formsInDocs says in the words of docs/config.md how each form is written.
var formsInDocs = map[string]string{
	"boolean":  "`true`, `false`",
	"command":  "command",
	"count":    "number",
	"cpuRange": "number or range",
	"duration": "duration",
	"files":    "[files](#files)",
	"no":       "`no`",
	"pairs":    "pairs",
	"port":     "number",
	"positive": "number above 0",
	"programs": "pairs, under `linux/amd64` and `linux/arm64`",
	"ready":    "[signs](#ready)",
	"secrets":  "[secrets](#secrets)",
	"size":     "size",
	"steps":    "a string, or [steps](#setup)",
	"text":     "text",
	"texts":    "list",
}

// markdown keeps a variable from being taken for the start of a formula.
func markdown(text string) string {
	return regexp.MustCompile(` (\$\w+|~)`).ReplaceAllString(text, " `$1`")
}

func keyTable(t *testing.T, keys Keys) string {
	rows := []string{"| key | value | meaning | default |", "| --- | --- | --- | --- |"}
	for _, key := range keys {
		if key.Name == "" {
			continue
		}
		require.Contains(t, formsInDocs, key.Form)
		form := formsInDocs[key.Form]
		for _, word := range key.Words {
			form += ", `" + word + "`"
		}
		fallback := key.Default
		if key.Form == "boolean" {
			fallback = cmp.Or(fallback, "false")
		}
		if fallback != "" && !strings.Contains(fallback, " ") {
			fallback = "`" + fallback + "`"
		}
		rows = append(rows, fmt.Sprintf("| `%s` | %s | %s | %s |", key.Name, form, markdown(sentences(key)), fallback))
	}
	return strings.Join(rows, "\n")
}

func flagTable(keys Keys) string {
	rows := []string{"| flag | key | meaning |", "| --- | --- | --- |"}
	for _, key := range keys {
		written := "`" + strings.TrimSpace("--"+key.FlagName()+" "+key.Operand) + "`"
		if key.Adds {
			written += " +"
		}
		name := ""
		if key.Name != "" {
			name = "`" + key.Name + "`"
		}
		rows = append(rows, fmt.Sprintf("| %s | %s | %s |", written, name, markdown(key.Usage())))
	}
	return strings.Join(rows, "\n")
}
