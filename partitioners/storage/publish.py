"""Makes an output appear whole or not at all, and only where it may."""

import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import partial

from partitioners.errors import StorageError
from partitioners.storage import job_outputs, local, protection
from partitioners.storage.base import Location, in_parallel
from partitioners.storage.hdfs import HdfsStorage
from partitioners.storage.names import SUCCESS, is_hidden
from partitioners.storage.replacing import OldOutput, Target, check_place, replaceable
from partitioners.storage.s3 import S3Storage
from partitioners.storage.s3_stage import UploadStage
from partitioners.storage.stage import Stage, claimed, refill, root_of, swap
from partitioners.storage.webhdfs import WebHdfsStorage

__all__ = ["SUCCESS", "Stage", "Target", "check_output", "publish_file", "publishing", "working_folder"]

_SYNC_PAUSE_SECONDS = 0.2


def check_output(target: Target, inputs: Sequence[Location] = (), one_file: bool = False) -> None:
    """Refuses now what `publishing` or, with `one_file`, `publish_file` would refuse at their start."""
    check_place(target.location, inputs)
    location = local.resolved(target.location)
    if location.stat() or root_of(location).stat():
        with _claimed(location, one_file) as stage:
            _prepare(stage, location, replaceable(target, one_file))


@contextmanager
def publishing(target: Target, inputs: Sequence[Location] = (), one_file: bool = False) -> Iterator[Stage]:
    """Publishes `stage.output` if the block ends well. `inputs` are the files and folders that it must not harm.

    With `one_file`, the block leaves one part in `stage.output`, and the output is that file.
    """
    with _publishing(target, inputs, one_file) as stage:
        yield stage
        if not one_file and target.run_id is not None:
            (stage.output / job_outputs.RUN_ID).write_bytes(target.run_id.encode())
    if one_file:
        job_outputs.mark_file(local.resolved(target.location), target.run_id)


def publish_file(target: Target, content: bytes, inputs: Sequence[Location] = ()) -> None:
    """Publishes one small file. A run with an id may find the same bytes there already, as its retry would."""
    entry = target.location.stat() if target.run_id else None
    if entry and not entry.is_folder and entry.size == len(content) and target.location.read_bytes() == content:
        check_place(target.location, inputs)
        return
    with _publishing(target, inputs, one_file=True) as stage:
        (stage.output / "file").write_bytes(content)


@contextmanager
def working_folder(location: Location) -> Iterator[Location]:
    """A folder for data that nobody keeps. It goes at the end or, after a crash, when the next job asks for it."""
    with _claimed(local.resolved(location)) as stage:
        yield stage.folder / "attempts"


@contextmanager
def _publishing(target: Target, inputs: Sequence[Location], one_file: bool) -> Iterator[Stage]:
    check_place(target.location, inputs)
    location = local.resolved(target.location)
    with _claimed(location, one_file) as stage:
        old = replaceable(target, one_file)
        _prepare(stage, location, old)
        with _syncing(stage) if old and old.has_content else nullcontext(_without_syncs(stage)) as given:
            yield given
        if not stage.exists():
            raise StorageError(f"Another job took this one for dead and cleared its work on {location}. Run it again.")
        check_place(location, inputs)
        old = replaceable(replace(target, location=location), one_file)
        if isinstance(stage, UploadStage):
            stage.commit(old)
        else:
            _commit_by_renames(stage, old, one_file)


def _claimed(location: Location, one_file: bool = False) -> AbstractContextManager[Stage]:
    return claimed(
        location, partial(UploadStage, one_file=one_file) if isinstance(location.storage, S3Storage) else Stage
    )


def _prepare(stage: Stage, location: Location, old: OldOutput | None) -> None:
    folders = [stage.output, stage.attempts]
    if old:
        protection.close_to_others(stage.folder, location)
    if old and old.entry.is_folder and protection.has_protection(location):
        protection.make_stand_ins(location, folders)
    else:
        for folder in folders:
            folder.make_folder()


def _keep_only_part(stage: Stage) -> None:
    (name,) = (entry.name for entry in stage.output.children() if not is_hidden(entry.name))
    stage.output.rename(stage.folder / "rest")
    (stage.folder / "rest" / name).rename(stage.output)


def _commit_by_renames(stage: Stage, old: OldOutput | None, one_file: bool) -> None:
    location = stage.location
    # Where only Spark's JVM reaches an object store, a rename is a copy of file after file.
    is_atomic = protection.has_protection(location)
    if one_file:
        _keep_only_part(stage)
    elif is_atomic:
        (stage.output / SUCCESS).write_bytes(b"")
    syncs = old and old.has_content and local.is_local(location)
    if old and one_file:
        protection.copy_access(location, stage.output)
    if syncs:
        in_parallel(local.sync, _paths_under(stage.output))
    if old and old.entry.is_folder and is_atomic:
        protection.check_quota(location, stage.output)
        refill(stage, location, old.children)
    else:
        swap(stage, location, replaces=old is not None)
    if not (one_file or is_atomic):
        (location / SUCCESS).write_bytes(b"")
    if syncs:
        in_parallel(local.sync, [location.path, location.parent.path])


def _paths_under(location: Location) -> list[str]:
    entry = location.stat()
    children = location.children() if entry and entry.is_folder else ()
    return [*(path for child in children for path in _paths_under(location / child.name)), location.path]


def _without_syncs(stage: Stage) -> Stage:
    """For an output that replaces nothing, so that a power cut can only lose what can be made again."""
    if not isinstance(storage := stage.folder.storage, HdfsStorage | WebHdfsStorage):
        return stage
    hasty = replace(storage, options=replace(storage.options, syncs=False))
    return replace(stage, folder=Location(hasty, stage.folder.path))


@contextmanager
def _syncing(stage: Stage) -> Iterator[Stage]:
    """Sends parts to the disk while the tasks work, so that the commit has little left to wait for."""
    stopped = threading.Event()

    def keep_syncing() -> None:
        synced = set()
        while local.is_local(stage.folder) and not stopped.wait(_SYNC_PAUSE_SECONDS):
            with suppress(FileNotFoundError):
                for entry in stage.attempts.children():
                    if entry not in synced and "part-" in entry.name and not stopped.is_set():
                        local.sync(entry.path)
                        synced.add(entry)

    # The kernel reports a failed write once, so a failure here must fail the job.
    with ThreadPoolExecutor(1) as thread:
        syncing = thread.submit(keep_syncing)
        try:
            yield stage
        finally:
            stopped.set()
    syncing.result()
