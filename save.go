package weir

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math"
	"time"

	"github.com/weir-go/weir/internal/algorithm"
)

// A saved store is the magic text, the format's version, the seed, the table, the
// time, and a CRC-32C of all that.
const (
	saveMagic   = "WEIRSTATE"
	saveVersion = 1

	// mostSkew is how far the clock may have stepped back since a save.
	mostSkew = time.Hour
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Save writes what every key has used, for [LoadMemory]. Decisions go on meanwhile.
// The data holds no keys, but lets its reader test a guess at one.
func (m *Memory) Save(w io.Writer) error {
	sum := crc32.New(castagnoli)
	summed := io.MultiWriter(w, sum)
	if _, err := summed.Write(algorithm.AppendNumbers([]byte(saveMagic), saveVersion, int64(m.seed))); err != nil {
		return err
	}
	now, _ := m.now()
	if err := m.table.Save(summed, now); err != nil {
		return err
	}
	now, _ = m.now() // no state is newer than this
	if _, err := summed.Write(algorithm.AppendNumbers(nil, now)); err != nil {
		return err
	}
	return binary.Write(w, binary.LittleEndian, sum.Sum32())
}

// LoadMemory is [NewMemory], with the usage that [Memory.Save] wrote. It takes all
// of the data or, with an error that names the cause, none.
func LoadMemory(data []byte, options ...MemoryOption) (*Memory, error) {
	const head, tail = len(saveMagic) + 16, 8 + 4
	if !bytes.HasPrefix(data, []byte(saveMagic)) || len(data) < head+tail {
		return nil, errors.New("weir: not a saved store, or cut short")
	}
	d := &algorithm.Decoder{Rest: data[len(saveMagic) : len(data)-tail]}
	if version := d.Number(0, math.MaxInt64); version != saveVersion {
		return nil, fmt.Errorf("weir: the saved store has format %d, and this version of Weir reads %d", version, saveVersion)
	}
	if body := len(data) - 4; crc32.Checksum(data[:body], castagnoli) != binary.LittleEndian.Uint32(data[body:]) {
		return nil, errors.New("weir: the saved store is damaged: its checksum is wrong")
	}

	m := NewMemory(options...)
	m.seed = uint64(d.Number(math.MinInt64, math.MaxInt64))
	savedAt := int64(binary.LittleEndian.Uint64(data[len(data)-tail:]))
	now, _ := m.now()
	if savedAt > now+int64(mostSkew) {
		return nil, fmt.Errorf("weir: the store was saved at %v, which has not come yet; check the clock", time.Unix(0, savedAt).UTC())
	}
	m.clock.skipTo(savedAt)
	if m.table.Load(d, max(now, savedAt)); d.Failed || len(d.Rest) > 0 {
		return nil, errors.New("weir: the saved store is damaged: its contents do not parse")
	}
	return m, nil
}
