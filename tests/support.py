"""Builds and reads the records that tests sort, with plain Python as the judge."""

import subprocess
from pathlib import Path

import numpy as np
from hypothesis import strategies as st

from partitioners.storage.base import Location
from partitioners.storage.local import LocalStorage

ROOT = Path(__file__).parent.parent


def local(path):
    return Location(LocalStorage(), str(path))


def records_with(keys):
    """Records whose values are their row numbers, so that a change in the order of ties shows."""
    if not isinstance(keys, np.ndarray):
        keys = np.frombuffer(b"".join(key.ljust(10, b"\0") for key in keys), np.uint8).reshape(-1, 10)
    records = np.zeros((len(keys), 100), np.uint8)
    records[:, :10] = keys
    records[:, 10:18] = np.arange(len(keys), dtype=">u8").view(np.uint8).reshape(-1, 8)
    return records


def random_keys(rows, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (rows, 10), np.uint8)


def stably_sorted(records):
    return records[np.lexsort(records[:, :10].T[::-1])]


def write_files(folder, *parts):
    folder.mkdir(parents=True, exist_ok=True)
    for index, part in enumerate(parts):
        (folder / f"part-{index:05d}").write_bytes(bytes(part))
    return folder


def read_parts(folder):
    return [np.fromfile(path, np.uint8).reshape(-1, 100) for path in sorted(folder.glob("part-*"))]


def run(*command, status=0, **options):
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done


@st.composite
def key_lists(draw, most=400):
    """Many keys from few stems and few bytes: ties, shared prefixes, trailing zeros and keys that begin others."""
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    alphabet = np.array(draw(st.sampled_from([[0], [0, 1], [0, 127, 128, 255], list(range(256))])), np.uint8)

    def word(longest):
        return random.choice(alphabet, random.integers(0, longest + 1)).tobytes()

    prefix = word(draw(st.sampled_from([0, 9, 30, 700])))
    stems = [prefix + word(draw(st.sampled_from([0, 3, 20]))) for _ in range(draw(st.integers(1, 6)))]
    stems += [word(4)] * draw(st.booleans())
    tail = draw(st.sampled_from([0, 1, 3, 12]))
    return [stems[random.integers(len(stems))] + word(tail) for _ in range(draw(st.sampled_from([0, 1, 5, 90, most])))]
