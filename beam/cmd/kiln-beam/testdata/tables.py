"""Writes Parquet inputs with pyarrow, and checks what kiln-beam made of them.

Usage: tables.py write DIRECTORY | graph OUTPUTS | ids INPUT OUTPUT
"""

import sys
import uuid
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

ROWS = np.random.default_rng(1).normal(size=(300, 8)).astype(np.float16).astype(np.float32)
IDS = [None if i == 9 else f"é-{i * 7919 % 1000}" for i in range(len(ROWS))]
BAD = [124, 125, 126, 127]


def write(folder: Path) -> None:
    """Save the rows in the layouts that writers choose, beside files that cannot be used."""
    rows = folder / "rows"
    rows.mkdir()

    def save(name: str, start: int, end: int, kind: pa.DataType, **options: object) -> None:
        lists = ROWS[start:end].tolist()
        if name == "b":
            lists[4:8] = [None, [0.0] * 7, [0.0, None] + [0.0] * 6, [np.inf] * 8]
        vectors = pa.array(lists, pa.list_(pa.float32())).cast(kind)
        ids = pa.array(IDS[start:end], pa.string())
        table = pa.table({"n": np.arange(start, end), "v": vectors, "id": ids})
        pq.write_table(table, rows / f"{name}.parquet", **options)

    save("a", 0, 120, pa.list_(pa.float32(), 8), row_group_size=17)
    save("b", 120, 200, pa.list_(pa.float32()), data_page_size=64, write_batch_size=5)
    save("c", 200, 200, pa.list_(pa.float32()))
    save("d", 200, 260, pa.large_list(pa.float64()), data_page_version="2.0", compression="zstd")
    save("e", 260, 300, pa.list_(pa.float16()), use_dictionary=False)
    sound = (rows / "d.parquet").read_bytes()
    (rows / "cut.parquet").write_bytes(sound[:-50])
    page = pq.read_metadata(rows / "d.parquet").row_group(0).column(1).data_page_offset
    (rows / "torn.parquet").write_bytes(sound[:page] + b"\xff" * 40 + sound[page + 40 :])
    lists = ROWS[:30].tolist()
    pq.write_table(pa.table({"id": np.arange(30), "v": lists}), rows / "numbered.parquet")
    pq.write_table(pa.table({"u": lists, "v": lists}), rows / "two.parquet")
    pairs = [list(zip("abcdefgh", row, strict=True)) for row in lists]
    weights = pa.array(pairs, pa.map_(pa.string(), pa.float32()))
    pq.write_table(pa.table({"id": IDS[:30], "v": weights}), rows / "map.parquet")
    pq.write_table(pa.table({"word": ["a"]}), rows / "words.parquet")

    (folder / "ids").mkdir()
    for name, ids in {
        "int32": pa.array(range(-15, 15), pa.int32()),
        "uint64": pa.array([2**64 - 1 - i for i in range(30)], pa.uint64()),
        "binary": pa.array([bytes([255, i]) for i in range(30)]),
        "uuid": pa.array([uuid.UUID(int=2**127 + i).bytes for i in range(30)], pa.uuid()),
    }.items():
        table = pa.table({"key": ids, "u": lists, "v": lists})
        pq.write_table(table, folder / "ids" / f"{name}.parquet")


def check_graph(outputs: Path) -> None:
    """Compare the three nearest of each row, and their ids, with a search by NumPy."""
    got = pa.concat_tables(pq.read_table(outputs / f"{name}.parquet") for name in "abcde")
    distances = np.linalg.norm(ROWS[:, None].astype(float) - ROWS, axis=2)
    distances[:, BAD] = np.inf
    np.fill_diagonal(distances, np.inf)
    nearest = distances.argsort(axis=1)[:, :3]
    want = np.take_along_axis(distances, nearest, axis=1)
    nearest[BAD], want[BAD] = -1, np.nan
    assert got["id"].to_pylist() == IDS
    assert got["indices"].to_pylist() == nearest.tolist()
    ids = [[None if i < 0 else IDS[i] for i in row] for row in nearest]
    assert got["neighbor_ids"].to_pylist() == ids
    np.testing.assert_allclose(got["distances"].to_pylist(), want, rtol=1e-6)


def check_ids(source: Path, output: Path) -> None:
    """Check that the ids kept their type and values."""
    got = pq.read_table(output)
    assert got["key"].equals(pq.read_table(source)["key"]), got
    assert np.isfinite(got["position"].to_pylist()).all()


if __name__ == "__main__":
    paths = [Path(argument) for argument in sys.argv[2:]]
    if sys.argv[1] == "write":
        write(*paths)
    elif sys.argv[1] == "graph":
        check_graph(*paths)
    else:
        check_ids(*paths)
