package cli

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/pool/pool/sshpool"
)

// yamlText quotes a value unless it is sure to be read back as it stands. Go's escapes are
// all YAML's too.
func yamlText(text string) string {
	const unquoted = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_./-"
	if text == "" || strings.Trim(text, unquoted) != "" || text[0] == '-' || strings.EqualFold(text, "null") {
		return strconv.Quote(text)
	}
	return text
}

type pair struct{ key, value string }

// yamlKeys writes a line for each key that has a value.
func yamlKeys(indent string, keys ...pair) string {
	var text string
	for _, p := range keys {
		if p.value != "" {
			text += indent + p.key + ": " + yamlText(p.value) + "\n"
		}
	}
	return text
}

func sshYAML(ssh sshpool.SSH) string {
	keys := yamlKeys("  ", pair{"user", ssh.User}, pair{"key_file", ssh.KeyFile}, pair{"known_hosts", ssh.KnownHosts},
		pair{"config", ssh.Config}, pair{"transport", string(ssh.Transport)})
	if keys == "" {
		return ""
	}
	return "ssh:\n" + keys
}

// labYAML writes the config of an sshpooltest lab whose hosts declare CPUs, memory and GPUs.
func labYAML(config sshpool.Config) string {
	text := sshYAML(config.SSH) + "hosts:\n"
	for _, host := range config.Hosts {
		var labels []string
		for _, key := range slices.Sorted(maps.Keys(host.Labels)) {
			labels = append(labels, yamlText(key)+": "+yamlText(host.Labels[key]))
		}
		text += yamlKeys("  - ", pair{"name", host.Name})
		text += yamlKeys("    ", pair{"hostname", host.Hostname}, pair{"port", strconv.Itoa(host.Port)}, pair{"state_dir", host.StateDir})
		text += fmt.Sprintf("    cpu: %d\n    memory: %s\n    gpus: [%s]\n    labels: {%s}\n",
			host.CPU, host.Memory, strings.Join(host.GPUs, ", "), strings.Join(labels, ", "))
	}
	return text
}
