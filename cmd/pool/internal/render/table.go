package render

import "slices"

type column struct {
	title string
	right bool
	// least is the width to which the column may be cut; zero means that it may not.
	least int
	// spare columns are left out, from the right, when cutting is not enough.
	spare bool
}

// table aligns rows of cells. A column whose cells are all empty is left out.
type table struct {
	columns []column
	rows    [][]line
	gap     int
	// widths holds 0 for a column that is left out.
	widths []int
}

func newTable(gap int, columns []column, rows [][]line) *table {
	t := &table{columns: columns, rows: rows, gap: gap, widths: make([]int, len(columns))}
	for _, row := range rows {
		for i, cell := range row {
			if width := cell.width(); width > 0 {
				t.widths[i] = max(t.widths[i], width, len(columns[i].title))
			}
		}
	}
	return t
}

func (t *table) width() int {
	total := -t.gap
	for _, width := range t.widths {
		if width > 0 {
			total += width + t.gap
		}
	}
	return total
}

// fit narrows the table towards width. Zero means no limit.
func (t *table) fit(width int) *table {
	natural := slices.Clone(t.widths)
	for i := len(t.columns) - 1; width > 0 && !t.squeeze(width) && i >= 0; i-- {
		if t.columns[i].spare {
			natural[i] = 0
			copy(t.widths, natural)
		}
	}
	return t
}

// squeeze takes from whichever column has the most to give, and reports whether that was enough.
func (t *table) squeeze(width int) bool {
	for i, c := range t.columns {
		if c.least > 0 {
			t.widths[i] = min(t.widths[i], max(width, c.least))
		}
	}
	for t.width() > width {
		giver, most := -1, 0
		for i, c := range t.columns {
			if slack := t.widths[i] - c.least; c.least > 0 && slack >= max(most, 1) {
				giver, most = i, slack
			}
		}
		if giver < 0 {
			return false
		}
		t.widths[giver]--
	}
	return true
}

func (t *table) header() line {
	titles := make([]line, len(t.columns))
	for i, c := range t.columns {
		titles[i] = paint(faint, c.title)
	}
	return t.align(titles)
}

// align sets cells under the first columns, each followed by its gap.
func (t *table) align(cells []line) line {
	var l line
	for i, cell := range cells {
		if t.widths[i] == 0 {
			continue
		}
		cell = cell.cut(t.widths[i])
		if pad := spaces(t.widths[i] - cell.width()); t.columns[i].right {
			l = join(l, pad, cell, spaces(t.gap))
		} else {
			l = join(l, cell, pad, spaces(t.gap))
		}
	}
	return l
}

func (t *table) body() []line {
	lines := make([]line, len(t.rows))
	for i, row := range t.rows {
		lines[i] = t.align(row)
	}
	return lines
}

func (t *table) lines() []line { return append([]line{t.header()}, t.body()...) }
