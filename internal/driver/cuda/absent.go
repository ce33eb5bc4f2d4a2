package cuda

import (
	"github.com/kiln/kiln/internal/driver"
	"github.com/kiln/kiln/internal/driver/internal/native"
)

// Driver reports that this build has no cuda driver.
var Driver driver.Driver = native.Absent("cuda: left out of this build")
