"""`gdal_oracle.py TIF [LAS]` wants GDAL to find the test's raster, in the survey's system."""

import sys

import numpy as np
import pdal
from osgeo import gdal, osr


def main() -> None:
    """Check one file."""
    gdal.UseExceptions()
    osr.SetPROJSearchPaths([f"{sys.prefix}/share/proj"])
    raster = gdal.Open(sys.argv[1])
    want = np.arange(300) / 4 - np.arange(270)[:, None]
    want[0, 1] = want[256:, :256] = -9999
    np.testing.assert_array_equal(raster.ReadAsArray(), want)
    np.testing.assert_equal(raster.GetGeoTransform(), (-30, 1.5, 0, 6000000, 0, -1.5))
    np.testing.assert_equal(raster.GetRasterBand(1).GetNoDataValue(), -9999)
    if len(sys.argv) > 2:
        found = pdal.Reader.las(sys.argv[2]).pipeline().quickinfo["readers.las"]["srs"]
        theirs, ours = osr.SpatialReference(found["horizontal"]), raster.GetSpatialRef()
        ours.StripVertical()
        point = (600000.0, 700000.0, 0.0)
        for system in (ours, theirs):
            system.SetAxisMappingStrategy(osr.OAMS_TRADITIONAL_GIS_ORDER)
        moved = osr.CoordinateTransformation(ours, theirs).TransformPoint(*point)
        np.testing.assert_allclose(moved, point, atol=0.01, rtol=0)


if __name__ == "__main__":
    main()
