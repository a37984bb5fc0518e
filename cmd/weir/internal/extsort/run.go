package extsort

import "slices"

// run is records in order. Without a file they are all in records. With one they are in pages,
// each of them full but the last, and records holds only those that are still to be flushed.
type run struct {
	file    *spillFile
	pages   []page
	records []Record
	len     int
}

// writeRun writes sorted records to the file.
func writeRun(file *spillFile, sorted []Record) (*run, error) {
	r := &run{file: file, len: len(sorted)}
	for records := range slices.Chunk(sorted, pageRecords) {
		if err := r.writePage(records); err != nil {
			return nil, err
		}
	}
	return r, nil
}

// append adds a record to a run that has a file. The last append must be followed by flush.
func (r *run) append(record *Record) error {
	r.records = append(r.records, *record)
	r.len++
	if len(r.records) < pageRecords {
		return nil
	}
	return r.flush()
}

func (r *run) flush() error {
	if len(r.records) == 0 {
		return nil
	}
	err := r.writePage(r.records)
	r.records = r.records[:0]
	return err
}

func (r *run) writePage(records []Record) error {
	p, err := r.file.write(records)
	if err != nil {
		return err
	}
	r.pages = append(r.pages, p)
	return nil
}
