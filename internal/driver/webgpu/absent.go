package webgpu

import (
	"github.com/kiln/kiln/internal/driver"
	"github.com/kiln/kiln/internal/driver/internal/native"
)

// Driver reports that this build has no webgpu driver.
var Driver driver.Driver = native.Absent("webgpu: left out of this build")
