// Package record is what hosts store: claims, records, marks and groups. Agents of every version
// read them, so these types only ever gain fields. docs/ledger.md has the format.
package record
