package metal

import (
	"github.com/kiln/kiln/internal/driver"
	"github.com/kiln/kiln/internal/driver/absent"
)

// Driver reports that this build has no metal driver.
var Driver driver.Driver = absent.Driver("metal: left out of this build")
