"""The peers of the lidar suite. peer.go describes the protocol of the first two.

lidar.py ground FILE      times PDAL's filters.smrf from LAZ to LAZ; its result is its kappa
lidar.py write FILE       times lazrs on a LAS file's records, and gives those of kiln.laz
lidar.py kappa FILE       prints the kappa of filters.smrf
lidar.py trees FROM TO    writes the classes that boosted trees give to TO as trees.npy,
                          and prints the seconds that they trained for
"""

import sys
import time
from importlib.metadata import version
from pathlib import Path
from typing import Any

import laspy
import lazrs
import numpy as np
import pdal
from numpy.typing import NDArray
from scipy import ndimage, spatial, stats
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import cohen_kappa_score
from turns import take_turns


def smrf(path: str) -> Any:  # noqa: ANN401 (PDAL has no types)
    """Return a pipeline that finds the ground, and keeps the file's classes as UserData."""
    # filters.smrf refuses a file in which only some points have return numbers.
    returns = [f"{name} = 1 WHERE {name} < 1" for name in ("ReturnNumber", "NumberOfReturns")]
    return (
        pdal.Reader.las(path)
        | pdal.Filter.ferry(dimensions="Classification=>UserData")
        | pdal.Filter.assign(value=["Classification = 1", *returns])
        | pdal.Filter.smrf()
        | pdal.Writer.las("smrf.laz", forward="all")
    )


def kappa() -> float:
    """Return that of the last pipeline."""
    points = laspy.read("smrf.laz")
    found, truth = np.asarray(points.classification), np.asarray(points.user_data)
    return float(cohen_kappa_score(found == 2, truth == 2))


def features(path: str) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return heights over local minima, the shapes of neighbourhoods, returns and intensity."""
    points = laspy.read(path)
    xyz = points.xyz - points.xyz.min(0)
    cells = tuple(xyz[:, :2].astype(int).T)
    lowest = np.full([axis.max() + 1 for axis in cells], np.inf)
    np.minimum.at(lowest, cells, xyz[:, 2])
    radii = (1, 2, 4, 8, 16, 32)
    columns = [xyz[:, 2] - ndimage.minimum_filter(lowest, 2 * r + 1)[cells] for r in radii]
    distances, rows = spatial.KDTree(xyz).query(xyz, 32, workers=-1)
    for k in (8, 16, 32):
        near = xyz[rows[:, :k]]
        mean = near.mean(1)
        near -= mean[:, None]
        values, vectors = np.linalg.eigh(near.swapaxes(1, 2) @ near / k)
        least, middle, most = np.maximum(values.T, 1e-12)
        columns += [(most - middle) / most, (middle - least) / most, least / most, least]
        columns += [abs(vectors[:, 2, 0]), near[..., 2].std(1), xyz[:, 2] - mean[:, 2]]
        columns += [distances[:, k - 1]]
    rank = stats.rankdata(points.intensity) / len(xyz)
    columns += [points.return_number, points.number_of_returns, rank]
    return np.column_stack(columns), np.asarray(points.classification)


def main() -> None:
    """Run the case that the arguments name."""
    match sys.argv[1:]:
        case ["ground", path]:
            take_turns(f"PDAL {pdal.info.version}", lambda: smrf(path).execute())
            sys.stdout.buffer.write(np.float64(kappa()).tobytes())
        case ["kappa", path]:
            smrf(path).execute()
            print(kappa())
        case ["write", path]:
            points = laspy.read(path).points
            vlr = lazrs.LazVlr.new_for_compression(points.point_format.id, 0)
            records = np.frombuffer(points.array, np.uint8)
            name = f"lazrs {version('lazrs')}"
            take_turns(name, lambda: lazrs.compress_points(vlr, records, True))
            sys.stdout.buffer.write(laspy.read("kiln.laz").points.array.tobytes())
        case ["trees", source, target]:
            start = time.perf_counter()
            x, y = features(source)
            common = (y >= 1) & (y <= 6)
            trees = HistGradientBoostingClassifier(random_state=0).fit(x[common], y[common])
            print(time.perf_counter() - start)
            np.save(Path("trees.npy"), trees.predict(features(target)[0]).astype(np.int32))
        case _:
            sys.exit(__doc__)


if __name__ == "__main__":
    main()
