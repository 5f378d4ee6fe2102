"""Rewrites a table in place into ordered files of one size."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any, TypedDict, Unpack, cast

from partitioners.compaction.batch import Done, rewrite_batch
from partitioners.compaction.choosing import choose
from partitioners.compaction.goal import Goal, path_of
from partitioners.compaction.opening import open_table
from partitioners.compaction.result import CompactResult
from partitioners.compaction.skipping import draw_probes, files_read, files_read_after
from partitioners.compaction.table import Rewrite, Table, TableFile, rows_of
from partitioners.engine.planning import neighbours_within
from partitioners.engine.runner import Runner
from partitioners.errors import UsageError
from partitioners.files.file_sizes import USUAL_FILE_NBYTES
from partitioners.files.job import Job, PathLike, as_nbytes
from partitioners.files.result import Phases
from partitioners.files.source import parse_keys
from partitioners.order.curve import MOST_COLUMNS
from partitioners.order.key_spec import Key
from partitioners.storage.base import Location
from partitioners.storage.names import some_of
from partitioners.units import MIB

_MOST_TRIES = 3
_FILES_PER_SLOT = 4  # in a batch, so that cores seldom wait for the last file of one
_LEAST_FILE_COST = MIB // 4  # keeps a batch of tiny files from outgrowing the driver


class CompactOptions(TypedDict, total=False):
    """Each is the flag of `tera compact` of the same name."""

    cluster: bool
    file_size: int | str | None
    where: str | None
    all: bool
    plan: bool
    batch_size: int | str | None
    not_bucketed: bool
    report: PathLike | None
    memory: int | str | None
    runner: Runner


def compact(table: PathLike, *keys: Key | str, **options: Unpack[CompactOptions]) -> CompactResult:
    """Does what `tera compact` does, now, on the active SparkSession. `table` is a folder or a name in the catalog.

    With no keys it takes the table's own sort order or clustering. Queries give the same rows before and after. What
    is committed stays if it fails, and the next call goes on from there.
    """
    job = Job("compact", options, sorted(CompactOptions.__optional_keys__ - {"runner", "memory"}))
    sizes = [as_nbytes(cast("Any", options.get(name))) for name in ("file_size", "batch_size")]
    if any(size is not None and size < 1 for size in sizes):
        raise UsageError("--file-size and --batch-size must be above 0. Give a size such as 256MB.")
    job.report_to(options.get("report"))
    phases, is_plan = Phases(), options.get("plan", False)
    with ExitStack() as stack:
        with phases.timing("plan"):
            opened = stack.enter_context(open_table(table, job, options.get("not_bucketed", False)))
            work = None if is_plan else stack.enter_context(opened.claimed())
            opened.recover(changes=not is_plan)
            files = opened.files(options.get("where"))
            named, cluster = _order(opened, parse_keys(keys), options.get("cluster", False))
            goal = Goal(list(map(opened.stored_key, named)), cluster, sizes[0] or USUAL_FILE_NBYTES)
            job.runner.expect(sum(each.file.size for each in files), may_crash=opened.file_format == "orc")
            batch_nbytes = sizes[1] or _FILES_PER_SLOT * max(goal.file_nbytes, USUAL_FILE_NBYTES) * _slots(job)
            run = _Run(opened, goal, options.get("all", False), batch_nbytes, phases)
            rewrites = run.plan(files)
            before, probes = list(run.live), draw_probes(opened, list(run.live), goal)
        if work:
            run.rewrite(rewrites, work, options.get("where"))
    figures = run.estimated(rewrites) if is_plan else run.measured()
    shares = {}
    for key, path, values in zip(named, goal.searched, probes, strict=False):
        if values and figures["files_after"]:
            read = files_read(list(run.live), path, values)
            read += sum(files_read_after(rewrite, goal, path, values) for rewrite in rewrites) if is_plan else 0
            both = files_read(before, path, values) / len(before), read / figures["files_after"]
            shares[str(key.column)] = {"before": round(both[0], 4), "after": round(both[1], 4)}
    result = CompactResult(
        output=opened.name,
        format=opened.file_format,
        table_format=opened.kind,
        keys=list(map(str, named)),
        cluster=cluster,
        plan=is_plan,
        files_before=len(before),
        bytes_before=_nbytes(before),
        table_partitions=len({each.partition for each in before}),
        point_query_share=shares,
        phases=phases,
        **figures,
    )
    return cast("CompactResult", job.finish(result))


def _slots(job: Job) -> int:
    return job.runner.resources.slots


def _order(table: Table, keys: Sequence[Key], cluster: bool) -> tuple[Sequence[Key], bool]:
    if not keys:
        keys, declared = table.declared_order()
        cluster |= declared
    constant = {(name.lower(),) for name in table.partition_columns()}
    varying = list({path_of(key): key for key in reversed(keys) if path_of(key) not in constant}.values())
    keys = [key for key in dict.fromkeys(keys) if key in varying]
    if not keys:
        raise UsageError(f"The keys are partition columns of {table.name}. Name one that varies within a partition.")
    if cluster and len(keys) > MOST_COLUMNS:
        raise UsageError(f"--cluster takes at most {MOST_COLUMNS} keys, and works best with 2 to 4. Name fewer.")
    return keys, cluster and len(keys) > 1


def _nbytes(files: Sequence[TableFile]) -> int:
    return sum(each.file.size for each in files)


@dataclass
class _Run:
    table: Table
    goal: Goal
    everything: bool
    batch_nbytes: int
    phases: Phases
    live: dict[TableFile, None] = field(default_factory=dict)
    done: list[Done] = field(default_factory=list)
    replanned: set[str] = field(default_factory=set)
    left: set[str] = field(default_factory=set)

    def plan(self, files: Sequence[TableFile]) -> list[Rewrite]:
        """Takes these for all that their partitions now have."""
        files = self.table.measured(files, self.goal.searched)
        self.live |= dict.fromkeys(files)
        partitions: dict[str, list[TableFile]] = {}
        for each in self.table.movable(files, self.goal):
            partitions.setdefault(each.partition, []).append(each)
        chosen = (rewrite for own in partitions.values() for rewrite in choose(own, self.goal, self.everything))
        return list(filter(self.table.is_worth, chosen))

    def rewrite(self, rewrites: Sequence[Rewrite], work: Location, where: str | None) -> None:
        for tries_left in reversed(range(_MOST_TRIES)):
            self.left = set()
            for batch in self._batches(rewrites):
                self.done.append(done := rewrite_batch(self.table, batch, self.goal, work))
                self.phases.add(done.phases)
                for replacement in done.made:
                    self._replace(replacement.old.files, replacement.new)
                self.left |= {rewrite.partition for rewrite in {*batch} - {each.old for each in done.made}}
            if not (self.left and tries_left):
                break
            self.replanned |= self.left
            with self.phases.timing("plan"):
                self._replace([each for each in self.live if each.partition in self.left], ())
                rewrites = self.plan([each for each in self.table.files(where) if each.partition in self.left])
        for partitions, fate in ((self.replanned - self.left, "planned again"), (self.left, "left for the next run")):
            if partitions:
                named = some_of([partition or self.table.name for partition in sorted(partitions)])
                self.table.job.say(f"Another writer changed the files of {named}. That work was {fate}.")

    def estimated(self, rewrites: Sequence[Rewrite]) -> dict[str, Any]:
        old = [each for rewrite in rewrites for each in rewrite.files]
        self._replace(old, ())
        written = sum(self.goal.count_for(rewrite.nbytes) for rewrite in rewrites)
        return self._counts(rewrites) | {
            "rows": rows_of(old),
            "bytes": _nbytes(old),
            "written_files": written,
            "files_after": len(self.live) + written,
            "bytes_after": _nbytes([*self.live, *old]),
            "batches": len(list(self._batches(rewrites))),
        }

    def measured(self) -> dict[str, Any]:
        made = [replacement for done in self.done for replacement in done.made]
        new = [each for replacement in made for each in replacement.new]
        return self._counts([replacement.old for replacement in made]) | {
            "rows": rows_of(new),
            "bytes": _nbytes(new),
            "written_files": len(new),
            "files_after": len(self.live),
            "bytes_after": _nbytes(list(self.live)),
            "batches": sum(bool(done.made) for done in self.done),
            "replanned_partitions": sorted(self.replanned),
            "left_partitions": sorted(self.left),
            "route": ("arrow" if any(done.is_by_spark for done in self.done) else "blocks") if self.done else None,
            "spilled_partitions": sum(done.spilled for done in self.done),
            "peak_worker_bytes": max((done.peak_nbytes for done in self.done), default=None),
        }

    def _counts(self, rewrites: Sequence[Rewrite]) -> dict[str, Any]:
        return {
            "rewritten_files": sum(len(rewrite.files) for rewrite in rewrites),
            "rewritten_bytes": sum(rewrite.nbytes for rewrite in rewrites),
            "rewritten_partitions": len({rewrite.partition for rewrite in rewrites}),
        }

    def _replace(self, old: Sequence[TableFile], new: Sequence[TableFile]) -> None:
        for each in old:
            del self.live[each]
        self.live |= dict.fromkeys(new)

    def _batches(self, rewrites: Sequence[Rewrite]) -> Iterator[Sequence[Rewrite]]:
        families: dict[Hashable, list[Rewrite]] = {}
        for rewrite in rewrites:
            families.setdefault(self.table.family(rewrite), []).append(rewrite)
        for own in families.values():
            least = min(_LEAST_FILE_COST, self.batch_nbytes // 8192)
            costs = [sum(max(each.file.size, least) for each in rewrite.files) for rewrite in own]
            yield from (own[span] for span in neighbours_within(costs, self.batch_nbytes))
