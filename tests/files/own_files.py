"""Calls the library as `tera sort`, `sample` and `teravalidate` do, and keeps the notes."""

import pyarrow.parquet as pq

import partitioners as P
from partitioners.files.job import Job
from partitioners.files.source import Source, describe
from partitioners.order.range_map import RangeMap
from tests.support import local


class Jobs:
    """`session` is any runner."""

    def __init__(self, session):
        self.session, self.notes = session, []

    def source(self, path, keys, **settings):
        return Source.named(Job("test", {"runner": self.session}), path, describe(keys, settings))

    def sort(self, source, output, *keys, **options):
        return self._call(P.sort_files, source, output, *keys, overwrite=True, **options).as_dict()

    def repartition(self, source, output, by, **options):
        return self._call(P.repartition_files, source, output, by, overwrite=True, **options).as_dict()

    def sample(self, source, output, *keys, **options):
        self._call(P.sample_files, source, output, *keys, overwrite=True, **options)
        return RangeMap.read(local(output))

    def faults(self, output, source, *keys, **options):
        return self._call(P.validate_files, output, *keys, source=source, **options).faults

    def _call(self, function, *arguments, described=None, **options):
        described = {name.replace("null_values", "null_value"): value for name, value in (described or {}).items()}
        if function is P.validate_files:
            described.pop("compression", None)
        result = function(*arguments, **described, **options, runner=self.session)
        self.notes += result.notes
        return result


def parts(folder):
    return sorted(folder.glob("part-*"))


def column(folder, name):
    return [value for part in parts(folder) for value in pq.read_table(part, columns=[name])[name].to_pylist()]
