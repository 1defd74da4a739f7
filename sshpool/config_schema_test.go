package sshpool

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/pool/pool/sshpool/internal/config"
)

// configMappings lists each kind of mapping: its keys in the code, its place in the schema
// and the docs, and a config in which KEYS stands for one more key. That key wins over
// those merged in, which are there for the keys that need them.
var configMappings = []struct {
	keys                  *config.KeySet
	def, heading, wrapper string
}{
	{config.TopKeys, "", "Top level", "{<<: {hosts: a}, KEYS}"},
	{config.SSHKeys, "ssh", "SSH", "ssh: {KEYS}"},
	{config.HostKeys, "host", "Hosts", "hosts: [{<<: {name: a}, KEYS}]"},
	{config.WorkerKeys, "worker", "Workers", "workers: {scheduler: {command: x}, w: {<<: {command: [x], gpu: 1, port: 1, master: 'm:1'}, KEYS}}"},
	{config.FileKeys, "file", "Files", "workers: {w: {command: x, files: [{<<: {path: p}, KEYS}]}}"},
	{config.SecretKeys, "secret", "Secrets", "workers: {w: {command: x, secrets: {s: {KEYS}}}}"},
	{config.StepKeys, "step", "Setup", "workers: {w: {command: x, setup: [{<<: {command: x}, KEYS}]}}"},
	{config.ReadyKeys, "ready", "Ready", "workers: {w: {command: x, port: 1, ready: {KEYS}}}"},
}

type configSchemaNode struct {
	Description string                      `json:"description"`
	Examples    []json.RawMessage           `json:"examples"`
	Properties  map[string]configSchemaNode `json:"properties"`
	Defs        map[string]configSchemaNode `json:"$defs"`
}

func readConfigDocument(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile("../" + name)
	require.NoError(t, err)
	return string(data)
}

func configSchemaKeys(t *testing.T, def string) map[string]configSchemaNode {
	t.Helper()
	var root configSchemaNode
	require.NoError(t, json.Unmarshal([]byte(readConfigDocument(t, "pool.schema.json")), &root))
	if def == "" {
		return root.Properties
	}
	return root.Defs[def].Properties
}

// configSchemaCheck returns a function that holds YAML against the schema.
func configSchemaCheck(t *testing.T) func(text string) error {
	t.Helper()
	schema, err := jsonschema.NewCompiler().Compile("../pool.schema.json")
	require.NoError(t, err)
	return func(text string) error {
		var document any
		require.NoError(t, yaml.Unmarshal([]byte(text), &document))
		return schema.Validate(document)
	}
}

func TestSchemaDocsAndExampleListTheKeysOfTheCode(t *testing.T) {
	docs, example := readConfigDocument(t, "docs/config.md"), readConfigDocument(t, "config.example.yaml")
	row := regexp.MustCompile("(?m)^\\| `([a-z_]+)` \\|")
	for _, m := range configMappings {
		properties := configSchemaKeys(t, m.def)
		assert.ElementsMatch(t, m.keys.Names, slices.Collect(maps.Keys(properties)), "schema: %s", m.heading)

		_, section, _ := strings.Cut(docs, "# "+m.heading+"\n")
		section, _, _ = strings.Cut(section, "\n##")
		var documented []string
		for _, match := range row.FindAllStringSubmatch(section, -1) {
			documented = append(documented, match[1])
		}
		assert.ElementsMatch(t, m.keys.Names, documented, "docs: %s", m.heading)

		for _, key := range m.keys.Names {
			assert.NotEmpty(t, properties[key].Description, key)
			assert.True(t, regexp.MustCompile(`\b`+key+`: ?`).MatchString(example), "the example lacks %s", key)
		}
	}
}

func TestEachKeyTakesTheSchemasExampleAndHasAnEffect(t *testing.T) {
	check := configSchemaCheck(t)
	for _, m := range configMappings {
		for key, property := range configSchemaKeys(t, m.def) {
			t.Run(m.heading+"/"+key, func(t *testing.T) {
				require.NotEmpty(t, property.Examples)
				inConfigFolder(t, map[string]string{"lab.yaml": "owner: lab"})
				load := func(keys string) (Config, error) {
					text := strings.Replace(m.wrapper, "KEYS", keys, 1)
					require.NoError(t, os.WriteFile("pool.yaml", []byte(text), 0o600))
					c, err := LoadConfig("pool.yaml")
					if err == nil {
						require.NoError(t, check(text))
					}
					return c, err
				}
				without, _ := load("") // Without a key that is required, there is no config.
				with, err := load(key + ": " + string(property.Examples[0]))
				require.NoError(t, err)
				assert.NotEqual(t, without, with)
			})
		}
	}
}

func TestTheSchemaAdmitsTheExamplesAndRefusesMistakes(t *testing.T) {
	check := configSchemaCheck(t)
	assert.NoError(t, check(readConfigDocument(t, "config.example.yaml")))
	for _, text := range []string{
		"hots: [a]", "placement: best", "ssh: {timeout: 10}", "ssh: {port: 65536}", "state_dir: tmp",
		"hosts: [{cpu: 2}]", "hosts: [{name: a, gpu: 1}]", "hosts: [{name: a, cpu: 0}]", "hosts: [{name: a, memory: much}]",
		"workers: {w: {command: x, ready: soon}}", "workers: {w: {command: x, secrets: {s: value}}}",
	} {
		assert.Error(t, check(text), text)
	}
}

func TestTheConfigsInTheDocsLoad(t *testing.T) {
	check := configSchemaCheck(t)
	blocks := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(readConfigDocument(t, "docs/config.md"), -1)
	require.NotEmpty(t, blocks)
	for _, block := range blocks {
		assert.NoError(t, check(block[1]))
		_, err := loadConfigFiles(t, map[string]string{"pool.yaml": block[1], "lab.yaml": "hosts: gpu[01-04]"})
		assert.NoError(t, err)
	}
}

func TestTheDocsStateTheLimitsOfTheCode(t *testing.T) {
	docs := strings.ReplaceAll(readConfigDocument(t, "docs/config.md"), ",", "")
	for row, limit := range map[string]int{
		"| size | %d MiB |": config.MaxBytes >> 20, "#` | %d |": config.MaxMarks, "| files | %d |": config.MaxFiles,
		"| nesting | %d levels |": config.MaxDepth, "mapping | %d |": config.MaxKeys, "value | %d KiB |": config.MaxText >> 10,
		"one more | %d |": config.MaxValues, "| hosts | %d |": config.MaxHosts, "| workers | %d |": config.MaxWorkers,
		"on a host | %d |": config.MaxGPUs, "size | %d PiB |": config.MaxSize >> 50, "error | %d |": config.MaxProblems,
	} {
		want := fmt.Sprintf(row, limit)
		assert.Contains(t, docs, want)
	}
}
