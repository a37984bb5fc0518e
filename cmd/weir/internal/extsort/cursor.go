package extsort

import "context"

// Cursor reads records in order, and holds one page of them at a time:
//
//	for record := cursor.Peek(); record != nil; record = cursor.Peek() {
//		…
//		cursor.Advance()
//	}
//	return cursor.Err()
//
// It is reading until it runs out of records, fails to read a page, or finds at the end of a
// page that its context has ended. From then on it is stopped, and Peek always returns nil.
type Cursor struct {
	ctx        context.Context
	run        *run
	freesPages bool // the run is not read again, so its pages can be written over

	unread   []Record // the rest of the current page
	nextPage int
	err      error

	// These are made when the first page is read from a file.
	buffer *pageBuffer
	room   []Record
}

// Peek returns the next record, or nil if the cursor has stopped. The record is valid until the
// one after it is peeked at.
func (c *Cursor) Peek() *Record {
	if len(c.unread) == 0 {
		return c.peekNextPage()
	}
	return &c.unread[0]
}

// Advance moves past the record that Peek has returned.
func (c *Cursor) Advance() { c.unread = c.unread[1:] }

// Err is why the cursor stopped early, or nil.
func (c *Cursor) Err() error { return c.err }

func (c *Cursor) peekNextPage() *Record {
	atEnd := c.nextPage*pageRecords >= c.run.len
	if atEnd || c.err != nil {
		return nil
	}
	c.unread, c.err = c.load(c.nextPage)
	if c.err != nil {
		return nil
	}
	c.nextPage++
	return &c.unread[0]
}

func (c *Cursor) load(number int) ([]Record, error) {
	if err := c.ctx.Err(); err != nil {
		return nil, err
	}
	file := c.run.file
	if file == nil {
		start := number * pageRecords
		return c.run.records[start:min(start+pageRecords, c.run.len)], nil
	}

	if c.buffer == nil {
		c.buffer = new(pageBuffer)
		c.room = make([]Record, pageRecords)
	}
	p := c.run.pages[number]
	records, err := file.read(p, c.buffer, c.room)
	if err == nil && c.freesPages {
		file.free(p)
	}
	return records, err
}
