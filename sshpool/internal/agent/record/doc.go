// Package record is what hosts store: claims, records, marks, groups and sweeps. Agents of every version
// read them, so these types only ever gain fields. docs/ledger.md has the format.
package record
