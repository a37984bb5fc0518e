package accesslog

import "bytes"

// timesFormat has a time on each line, and nothing else.
var timesFormat = format{
	name:       "times",
	layout:     fixedColumns{names: []string{"time"}, newSplitter: always(splitTimes)}.layout,
	lastResort: true, // A CSV row such as "2026-01-01 10:00:00,5" reads as a time too.
}

func splitTimes(line []byte, columns [][]byte) Skip {
	columns[0] = bytes.Trim(line, `"`)
	return notSkipped
}
