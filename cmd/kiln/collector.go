package main

import (
	"os"
	"runtime/debug"
)

// collectSooner paces the collector for a heap that is mostly a table of so many bytes, unless GOGC is set. Go would let
// garbage grow as large as the table, all in fresh pages, whose faults cost more than collecting memory that has no pointers.
func collectSooner(tableBytes int) (restore func()) {
	const garbage, leastPercent = 32 << 20, 15
	if tableBytes <= garbage || os.Getenv("GOGC") != "" {
		return func() {}
	}
	old := debug.SetGCPercent(max(leastPercent, garbage/(tableBytes/100)))
	return func() { debug.SetGCPercent(old) }
}
