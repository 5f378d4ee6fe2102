"""Drives a format through its whole protocol in one process, as the engine's tasks do."""

import io

import numpy as np

from partitioners.order.kernels import stable_order
from partitioners.order.key_spec import Key
from partitioners.storage.listing import list_files
from partitioners.storage.schemes import locate


def files_at(path):
    return list_files(locate(str(path), {}))


def keys(*texts):
    return [Key.parse(text) for text in texts]


def batches(form, files, piece_nbytes=1 << 20, batch_nbytes=1 << 20):
    pieces = [piece for file in files for piece in form.pieces(file, piece_nbytes)]
    return [batch for piece in pieces for batch in form.read(piece, batch_nbytes)]


def sorted_bytes(form, files, piece_nbytes=1 << 20, batch_nbytes=1 << 20):
    """The one output file. Every batch travels as two blocks, and the bytes of content must not change."""
    parts = [batch.rows for batch in batches(form, files, piece_nbytes, batch_nbytes) if len(batch.rows)]
    halves = [form.slice(rows, *ends) for rows in parts for ends in ((0, len(rows) // 2), (len(rows) // 2, len(rows)))]
    blocks = [bytes(form.encode(rows)) for rows in halves if len(rows)]
    stream = io.BytesIO()
    with form.writer(stream) as write:
        if blocks:
            rows = form.decode(np.frombuffer(b"".join(blocks), np.uint8), list(map(len, blocks)))
            rows = form.take(rows, stable_order(form.keys(rows)))
            assert form.nbytes(rows) == sum(map(form.nbytes, parts)) == form.sizes(rows).sum()
            assert form.checksum(rows) == sum(map(form.checksum, parts))
            write(rows)
    return stream.getvalue()


def estimates(form, files, count=2000, runs=200):
    """The sampled keys, and how many rows and bytes each stands for."""
    pieces = [piece for file in files for piece in form.pieces(file, 1 << 30)]
    samples = [sample for piece in pieces for sample in form.sample(piece, count, runs, np.random.default_rng(0))]
    rows, nbytes = (np.concatenate([getattr(sample, name) for sample in samples]) for name in ("rows", "nbytes"))
    return [key for sample in samples for key in sample.keys], rows, nbytes
