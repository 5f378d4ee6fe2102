"""Gives new rows what protected the old output.

The old folder itself stays and gets the new files, so its owner, mode, ACL, quotas and attributes need no copying,
which only an administrator could do whole. Until then, the new files lie in folders that stand in for it.
"""

import errno
import uuid
from collections.abc import Sequence
from contextlib import suppress

from partitioners.errors import StorageError
from partitioners.storage.base import Location
from partitioners.storage.hdfs_features import Hdfs
from partitioners.storage.local import LocalStorage
from partitioners.units import format_size


def has_protection(location: Location) -> bool:
    """The folders of an object store are only prefixes of names."""
    return isinstance(location.storage, LocalStorage | Hdfs)


def copy_access(model: Location, location: Location) -> None:
    """The mode, the group and the ACL. Where the group is not ours to give, the group gets no access."""
    storage = location.storage
    if isinstance(storage, LocalStorage):
        storage.copy_access(model.path, location.path)
    elif isinstance(storage, Hdfs):
        wanted, present = storage.access(model.path), storage.access(location.path)
        mode = wanted.mode
        if wanted.acl or present.acl:
            storage.set_acl(location.path, wanted.whole_acl)
        if wanted.group != present.group:
            try:
                storage.set_group(location.path, wanted.group)
            except PermissionError:
                mode &= ~0o070
        storage.set_mode(location.path, mode)


def close_to_others(working_folder: Location, old: Location) -> None:
    if isinstance(working_folder.storage, Hdfs):
        working_folder.storage.set_mode(working_folder.path, 0o700)
    elif (entry := old.stat()) and entry.is_folder:
        copy_access(old, working_folder)  # tasks on a shared mount may run as another user
    elif isinstance(working_folder.storage, LocalStorage):
        working_folder.storage.set_mode(working_folder.path, 0o700)


def make_stand_ins(old: Location, folders: Sequence[Location]) -> None:
    """Makes folders whose files come out as they would in the old one.

    Each is made inside it and then moved, and so inherits the group and the default ACL by the file system's own rules.
    """
    for folder in folders:
        heir = old / f".tera-{uuid.uuid4().hex[:12]}"
        try:
            heir.make_folder()
            heir.rename(folder)
        except OSError as error:
            raise _explained(error, old) or error from None
        finally:
            with suppress(OSError):
                heir.delete()
    if isinstance(storage := old.storage, Hdfs):
        wanted, present = storage.policies(old.path), storage.policies(folders[0].path)
        for folder in folders:
            if wanted.erasure_coding != present.erasure_coding:
                storage.set_erasure_coding(folder.path, wanted.erasure_coding)
            if wanted.storage != present.storage:
                storage.set_storage_policy(folder.path, wanted.storage)


def check_quota(old: Location, new: Location) -> None:
    if not isinstance(old.storage, Hdfs):
        return
    quota = old.storage.usage(old.path)
    if max(quota.most_nbytes, quota.most_names) < 0:
        return
    needed = old.storage.usage(new.path)
    if 0 <= quota.most_nbytes < needed.nbytes or 0 <= quota.most_names < needed.names:
        raise StorageError(
            f"The new output takes {format_size(needed.nbytes)} with its replicas, and {needed.names:,} names, which "
            f"is over the quota of {old}. The old output stays. Have the quota raised, or name another output."
        )


def _explained(error: OSError, old: Location) -> StorageError | None:
    if "encryption zone" in str(error):
        return StorageError(
            f"The output {old} is the root of an encryption zone, and a job prepares its output beside it, where rows "
            "would be stored in clear. Name a folder inside the zone."
        )
    if error.errno == errno.EXDEV:
        return StorageError(f"The output {old} is a mount point, which cannot be swapped. Name a folder inside it.")
    if isinstance(error, PermissionError):
        return StorageError(f"You may not write in the output {old}. Change its permissions, or name another output.")
    return None
