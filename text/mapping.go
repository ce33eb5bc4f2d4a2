package text

import (
	"fmt"
	"sync"

	"github.com/kiln/kiln/tensor"
)

// mapping is the open file in which a model's weights may lie. It is closed with the model's scope, once no call uses it.
type mapping struct {
	file interface {
		Unchanged() error
		Close() error
	}
	mu     sync.Mutex
	users  int
	closed bool
}

// hold keeps the file open until release.
func (m *mapping) hold() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.closed {
		return fmt.Errorf("kiln: text: the model's scope: %w", tensor.ErrClosed)
	}
	if err := m.check(); err != nil {
		return err
	}
	m.users++
	return nil
}

// check returns an error if the file has been written. A result holds only if this passes after it.
func (m *mapping) check() error {
	if err := m.file.Unchanged(); err != nil {
		return fmt.Errorf("kiln: text: %w; load the model again", err)
	}
	return nil
}

func (m *mapping) release() { m.update(func() { m.users-- }) }
func (m *mapping) close()   { m.update(func() { m.closed = true }) }

func (m *mapping) update(change func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change()
	if m.closed && m.users == 0 {
		_ = m.file.Close() // which has only been read
	}
}
