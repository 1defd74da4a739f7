//go:build linux

package ledger

import (
	"os"
	"os/user"
	"strconv"
)

// Account names a uid as well as a static program can: accounts in LDAP are not in
// /etc/passwd, so they go by number unless their own claims give a name.
func Account(uid int) string {
	if name := os.Getenv("USER"); name != "" && uid == os.Geteuid() {
		return name
	}
	if account, err := user.LookupId(strconv.Itoa(uid)); err == nil {
		return account.Username
	}
	return "uid " + strconv.Itoa(uid)
}
