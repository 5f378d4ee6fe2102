"""Calls the library as `tera sort`, `sample` and `teravalidate` do."""

import pyarrow.parquet as pq

from partitioners.files.description import Description
from partitioners.files.user_sort import Source, sample_user_files, sort_user_files, validate_user_files
from partitioners.order.key_spec import Key
from partitioners.order.range_map import RangeMap
from partitioners.storage.publish import Target


class Jobs:
    def __init__(self, session):
        self.session, self.notes = session, []

    def source(self, path, keys, **settings):
        parsed = tuple(Key.parse(key) if isinstance(key, str) else key for key in keys)
        return Source(self.session, str(path), Description(parsed, **settings))

    def sort(self, source, output, *keys, described=None, **options):
        source, target = self.source(source, keys, **described or {}), self._target(output)
        return sort_user_files(self.session, source, target, say=self.notes.append, **options)

    def sample(self, source, output, *keys, partitions, described=None):
        source, target = self.source(source, keys, **described or {}), self._target(output)
        sample_user_files(self.session, source, target, partitions, say=self.notes.append)
        return RangeMap.read(target.location)

    def faults(self, output, source, *keys, described=None, **options):
        sources = (path and self.source(path, keys, **described or {}) for path in (output, source))
        return validate_user_files(self.session, *sources, say=self.notes.append, **options).faults

    def _target(self, path):
        return Target(self.session.locate(str(path)), overwrite=True)


def parts(folder):
    return sorted(folder.glob("part-*"))


def column(folder, name):
    return [value for part in parts(folder) for value in pq.read_table(part, columns=[name])[name].to_pylist()]
