package surface

import (
	"regexp"
	"strings"
)

// Variables describes pool's part of workers' environments, each given as env -0 prints it. That
// part is every POOL_ variable and those that the manual names; the others come from sshd.
func Variables(manual string, environments ...string) Surface {
	named := map[string]bool{}
	for _, match := range regexp.MustCompile("`([A-Z][A-Z0-9_]+)[`=]").FindAllStringSubmatch(manual, -1) {
		named[match[1]] = true
	}
	s := Surface{}
	for _, environment := range environments {
		for entry := range strings.SplitSeq(environment, "\x00") {
			name, value, _ := strings.Cut(entry, "=")
			if !strings.HasPrefix(name, "POOL_") && !named[name] {
				continue
			}
			s.Add("variable " + name)
			if value != "" {
				s.Add("variable "+name, "has a value")
			}
		}
	}
	return s
}
