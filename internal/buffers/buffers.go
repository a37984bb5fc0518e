// Package buffers saves allocating a buffer for each body that is copied.
package buffers

import "sync"

const size = 32 << 10

// Pool is the one pool. It is an httputil.BufferPool.
var Pool pool

type pool struct{ free sync.Pool }

// Get returns a buffer of 32 KiB.
func (p *pool) Get() []byte {
	if buffer, ok := p.free.Get().(*[size]byte); ok {
		return buffer[:]
	}
	return make([]byte, size)
}

// Put takes back a buffer from Get.
func (p *pool) Put(buffer []byte) { p.free.Put((*[size]byte)(buffer)) }
