package native

import (
	"fmt"

	"github.com/kiln/kiln/internal/driver"
)

// Absent is a driver that this build leaves out. Its value is the reason.
type Absent string

// Devices returns an error that wraps [driver.ErrUnavailable].
func (a Absent) Devices() ([]driver.Info, error) { return nil, a.err() }

// Open returns an error that wraps [driver.ErrUnavailable].
func (a Absent) Open(int) (driver.Device, error) { return nil, a.err() }

func (a Absent) err() error { return fmt.Errorf("%s: %w", string(a), driver.ErrUnavailable) }
