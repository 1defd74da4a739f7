package render

import "github.com/pool/pool/sshpool"

// Leftovers lists what a clean removes. A path is never cut.
func Leftovers(leftovers []sshpool.Leftover, style Style) string {
	rows := make([][]line, len(leftovers))
	for i, l := range leftovers {
		rows[i] = []line{paint(bold, l.Host), paint(plain, shortSize(l.Size)), paint(plain, l.Path)}
	}
	return style.print(newTable(2, []column{{}, {right: true}, {}}, rows).body())
}
