"""Times the sort of a mainframe extract in each of its forms. Usage: python benchmarks/mainframe.py FOLDER"""

import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from harness import run_cases, tera, warm
from isal import igzip

RECORDS, RUNS = 4_000_000, 3
KEY = "SORT FIELDS=(5,10,CH,A,15,4,PD,D)"
FORMS = {"fixed": ["--record-length", 100], "rdw": ["--rdw"]}


def records(count: int, form: str, seed: int) -> bytes:
    """An account, an amount, a name, some codes and then blanks, in EBCDIC. They gzip to about a quarter."""
    random = np.random.default_rng(seed)
    sizes = random.integers(60, 141, count) if form == "rdw" else np.full(count, 100)
    rows = np.full((count, 140), 0x40, np.uint8)
    rows[:, :4] = sizes[:, None] * [0, 1, 0, 0]
    rows[:, 4:14] = random.integers(0xF0, 0xFA, (count, 10), np.uint8)
    digits = random.integers(0, 10, (count, 8), np.uint8)
    digits[:, -1] = 0xC
    rows[:, 14:18] = digits[:, ::2] << 4 | digits[:, 1::2]
    names = random.integers(0xC1, 0xCA, (5000, 24), np.uint8)
    rows[:, 18:42] = names[random.integers(0, len(names), count)]
    rows[:, 42:50] = random.integers(0xF0, 0xF3, (count, 8), np.uint8)
    return rows[np.arange(140) < sizes[:, None]].tobytes()


def write_extracts(folder: Path, files: int) -> None:
    for form in FORMS:
        for name in (form, f"{form}-gzip"):
            (folder / name).mkdir()
        for number in range(files):
            (folder / form / f"{number}.dat").write_bytes(content := records(RECORDS // files, form, number))
            (folder / f"{form}-gzip" / f"{number}.dat.gz").write_bytes(igzip.compress(content, 2))


def _compare(folder: Path, files: int) -> Iterator[Sequence[object]]:
    write_extracts(folder, files)
    seconds: dict[tuple[str, str], list[float]] = {(form, packing): [] for form in FORMS for packing in ("", "-gzip")}
    for run in range(RUNS):
        for (form, packing), times in seconds.items():
            source, output, options = warm(folder / f"{form}{packing}"), folder / "out", ["--key", KEY, *FORMS[form]]
            times.append(tera("sort", source, output, *options).job_seconds)
            if not run:
                tera("teravalidate", output, "--input", source, *options)
            shutil.rmtree(output)
    for name, times in seconds.items():
        yield "".join(name), files, float(np.median(times)), float(np.median(times) / np.median(seconds["fixed", ""]))


def four_files(folder: Path) -> Iterator[Sequence[object]]:
    return _compare(folder, 4)


def one_file(folder: Path) -> Iterator[Sequence[object]]:
    return _compare(folder, 1)


if __name__ == "__main__":
    run_cases(__doc__, ["records", "files", "job, s", "times fixed"], [four_files, one_file])
