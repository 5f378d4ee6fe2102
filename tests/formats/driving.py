"""Drives a format through its whole protocol in one process, as the engine's tasks do."""

import io

import numpy as np

from partitioners.files.description import Description, block_format, find_kind, rereading
from partitioners.formats.site import Site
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


def form_of(path, description, site=None):
    files = files_at(path)
    return block_format(find_kind(locate(str(path), {}), files, description), files, description, site or Site())


def as_sorted(path, *key_texts, sizes=(), **settings):
    """What a sort with these options writes, questions and second readings included."""

    def job(description):
        form = form_of(path, description)
        form.check_key_types()
        return sorted_bytes(form, files_at(path), *sizes)

    return rereading(Description(keys(*key_texts), **settings), job)


def as_dealt(path, **settings):
    """The header, and the rows in input order, as a job with no key reads them."""
    form = form_of(path, Description(sorts=False, **settings))
    stream = io.BytesIO()
    with form.writer(stream):
        return stream.getvalue(), [row for batch in batches(form, files_at(path)) for row in batch.rows[0].to_pylist()]


def estimates(form, files, count=2000, runs=200):
    """The sampled keys, and how many rows and bytes each stands for."""
    pieces = [piece for file in files for piece in form.pieces(file, 1 << 30)]
    samples = [sample for piece in pieces for sample in form.sample(piece, count, runs, np.random.default_rng(0))]
    rows, nbytes = (np.concatenate([getattr(sample, name) for sample in samples]) for name in ("rows", "nbytes"))
    return [key for sample in samples for key in sample.keys], rows, nbytes
