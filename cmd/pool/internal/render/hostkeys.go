package render

import "github.com/pool/pool/sshpool"

// HostKeys lists the keys that hosts offer. A fingerprint is never cut.
func HostKeys(keys []sshpool.HostKey, style Style) string {
	rows := make([][]line, len(keys))
	for i, key := range keys {
		color := red
		switch key.Status {
		case sshpool.KeyKnown:
			color = green
		case sshpool.KeyUnknown:
			color = yellow
		}
		rows[i] = []line{paint(bold, key.Host), paint(color, string(key.Status)), paint(faint, key.Type), paint(plain, key.Fingerprint)}
	}
	return style.print(newTable(2, make([]column, 4), rows).body())
}
