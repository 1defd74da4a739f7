// Package render turns the library's values into text for a terminal.
//
// Owners, labels, reasons and errors are written by other people and by hosts. Everything
// that this package prints passes through [Text] or [JSON] first, so the only escape
// sequences in its output are its own. It never queries the terminal.
package render
