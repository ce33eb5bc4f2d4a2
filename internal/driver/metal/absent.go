package metal

import (
	"github.com/kiln/kiln/internal/driver"
	"github.com/kiln/kiln/internal/driver/internal/native"
)

// Driver reports that this build has no metal driver.
var Driver driver.Driver = native.Absent("metal: left out of this build")
