"""`laz_oracle.py DIR` expands each NAME.laz with lazrs and LASzip, and wants NAME.las's records.

It then has LASzip compress them into DIR/laszip, beside the digests of their records.
"""

import hashlib
import sys
from pathlib import Path

import laspy


def main() -> None:
    """Check every file."""
    directory = Path(sys.argv[1])
    (directory / "laszip").mkdir()
    for path in sorted(directory.glob("*.laz")):
        plain = laspy.read(path.with_suffix(".las"))
        want = plain.points.array.tobytes()
        for backend in (laspy.LazBackend.Lazrs, laspy.LazBackend.Laszip):
            if laspy.read(path, laz_backend=backend).points.array.tobytes() != want:
                sys.exit(f"{path.name}: {backend} expands it to other records")
        theirs = directory / "laszip" / path.name
        plain.write(theirs, laz_backend=laspy.LazBackend.Laszip)
        theirs.with_suffix(".sha256").write_text(hashlib.sha256(want).hexdigest())


if __name__ == "__main__":
    main()
