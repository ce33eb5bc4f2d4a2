package cuda

import (
	"github.com/kiln/kiln/internal/driver"
	"github.com/kiln/kiln/internal/driver/absent"
)

// Driver reports that this build has no cuda driver.
var Driver driver.Driver = absent.Driver("cuda: left out of this build")
