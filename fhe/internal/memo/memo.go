// Package memo remembers tables that are slow to make, within a limit.
package memo

import "sync"

// Cache is safe for concurrent use. When it is full it forgets entries at random.
type Cache[K comparable, V any] struct {
	Limit int // on the sum of the entries' sizes

	mu      sync.Mutex
	entries map[K]*entry[V]
	used    int
}

type entry[V any] struct {
	once  sync.Once
	value V
	size  int
}

// Get returns the value for a key, which build makes if it is not remembered.
func (c *Cache[K, V]) Get(key K, size int, build func() V) V {
	e := c.entry(key, size)
	e.once.Do(func() { e.value = build() })
	return e.value
}

func (c *Cache[K, V]) entry(key K, size int) *entry[V] {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e := c.entries[key]; e != nil {
		return e
	}
	for old, e := range c.entries {
		if c.used+size <= c.Limit {
			break
		}
		c.used -= e.size
		delete(c.entries, old)
	}
	if c.entries == nil {
		c.entries = map[K]*entry[V]{}
	}
	c.entries[key], c.used = &entry[V]{size: size}, c.used+size
	return c.entries[key]
}
