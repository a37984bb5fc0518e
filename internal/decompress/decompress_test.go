package decompress_test

import (
	"bytes"
	"io"
	"testing"
	"testing/synctest"

	"github.com/klauspost/compress/zstd"

	"github.com/weir-go/weir/internal/decompress"
)

func TestZstdIsReadInAndOutOfBubbles(t *testing.T) {
	const content = `{"tokens": 7}`
	encoder, err := zstd.NewWriter(nil)
	if err != nil {
		t.Fatal(err)
	}
	body := encoder.EncodeAll([]byte(content), nil)

	read := func(t *testing.T) {
		reader, err := decompress.NewReader("zstd", bytes.NewReader(body))
		if err != nil {
			t.Fatal(err)
		}
		defer reader.Close()
		got, err := io.ReadAll(reader)
		if err != nil || string(got) != content {
			t.Errorf("got %q, %v", got, err)
		}
	}
	for range 10 {
		synctest.Test(t, read)
		read(t)
	}
}
