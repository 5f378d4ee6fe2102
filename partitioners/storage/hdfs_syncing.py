"""Brings every block of a file to the DataNodes' disks, with a sync that reaches only the current block."""

from collections.abc import Callable, Iterator

from partitioners.storage.remote import within
from partitioners.units import MIB

# hdfs-native's sync never returns if a DataNode's death shows only after its packet has gone, as in a small file.
_SMALL_NBYTES, _SMALL_SECONDS = MIB, 2


def synced(
    chunks: Iterator[bytes], offset: int, block_nbytes: int, hsync: Callable[[], None], uri: str, is_retry: bool
) -> Iterator[bytes]:
    """The chunks, cut at the ends of blocks. The caller writes each before it takes the next.

    A retry has no short time limit, as the first try may only have met a busy disk.
    """
    from hdfs_native.error import OperationFailed

    def sync() -> None:
        try:
            hsync()
        except (OperationFailed, NotImplementedError) as error:
            if "erasure" not in str(error):  # such a file cannot be synced
                raise

    for chunk in chunks:
        while len(chunk) >= (room := block_nbytes - offset % block_nbytes):
            yield chunk[:room]
            sync()
            chunk, offset = chunk[room:], offset + room
        yield chunk
        offset += len(chunk)
    if not offset % block_nbytes:
        return
    if is_retry or offset > _SMALL_NBYTES:
        sync()
    else:
        within(_SMALL_SECONDS, uri, sync)
