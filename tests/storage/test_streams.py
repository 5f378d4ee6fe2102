import errno
import sys
import threading

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from partitioners.storage.remote import Patience, read_each, rename_once, within
from partitioners.storage.streams import resuming_writer
from partitioners.storage.stripes import StripeReader
from partitioners.units import MIB
from tests.support import run

CONTENT = np.random.default_rng(0).bytes(50 * MIB)
PATIENCE = Patience(seconds=5, tries=6)


class FlakyFile:
    """Breaks at the given sizes, and each time loses its last `lost` bytes."""

    def __init__(self, breaks, lost):
        self.stored, self.breaks, self.lost = bytearray(), sorted(breaks), lost

    def send(self, chunks):
        for chunk in chunks:
            self.stored += chunk
            if self.breaks and len(self.stored) >= self.breaks[0]:
                del self.stored[max(0, self.breaks.pop(0) - self.lost) :]
                raise ConnectionResetError

    def write(self, step):
        with resuming_writer("file", PATIENCE, self.send, lambda _: (len(self.stored), self.send)) as stream:
            for start in range(0, len(CONTENT), step):
                stream.write(memoryview(CONTENT)[start : start + step])


@settings(max_examples=12)
@given(st.lists(st.integers(0, len(CONTENT)), max_size=3), st.integers(0, 10 * MIB), st.integers(100_000, 9 * MIB))
def test_goes_on_from_wherever_a_write_broke(breaks, lost, step):
    file = FlakyFile(breaks, lost)
    file.write(step)
    assert file.stored == CONTENT


def test_a_share_of_reads_that_hangs_is_done_again_with_limits(monkeypatch):
    monkeypatch.setattr("partitioners.storage.remote._SHARE_SECONDS", 0.2)
    hangs, released = {70}, threading.Event()

    def read(number):
        if number in hangs:
            hangs.clear()
            released.wait()
        return within(30, "a server", lambda: -number)

    assert list(read_each(read, range(2000))) == [-number for number in range(2000)]
    released.set()
    with pytest.raises(ZeroDivisionError):
        list(read_each(lambda number: 1 / number, range(-50, 50)))


def test_fails_rather_than_leave_a_gap():
    with pytest.raises(OSError, match="Run the job again"):
        FlakyFile([45 * MIB], lost=44 * MIB).write(MIB)


def test_a_refusal_is_not_tried_again():
    def send(chunks):
        raise OSError(errno.EDQUOT, "over the quota")

    with pytest.raises(OSError, match="quota"), resuming_writer("file", PATIENCE, send, None) as stream:
        stream.write(b"x")


def test_gives_up_on_silence():
    never, calls, patience = threading.Event(), [], Patience(seconds=0.01, tries=20)
    with pytest.raises(TimeoutError, match="No answer"):
        patience.retry(lambda: within(patience.seconds, "file", lambda: (calls.append(1), never.wait())))
    with (
        pytest.raises(TimeoutError),
        resuming_writer("file", patience, lambda _: never.wait(), lambda _: (0, lambda _: never.wait())) as stream,
    ):
        stream.write(b"x")
    never.set()
    assert len(calls) == 3


def test_a_rename_counts_as_done_only_after_a_lost_answer():
    def raising(*errors):
        pending = list(errors)

        def rename():
            raise pending.pop(0)

        return rename

    rename_once(PATIENCE, raising(ConnectionResetError, FileNotFoundError), lambda: True)
    with pytest.raises(FileNotFoundError):
        rename_once(PATIENCE, raising(FileNotFoundError), lambda: True)
    with pytest.raises(FileExistsError):
        rename_once(PATIENCE, raising(ConnectionResetError, FileExistsError), lambda: False)


def test_a_process_ends_only_after_its_background_calls():
    late = "lambda: (time.sleep(0.5), print('closed', flush=True))"
    program = f"import time; from partitioners.storage.remote import in_background; in_background({late})"
    assert run(sys.executable, "-c", program).stdout == "closed\n"


@given(st.lists(st.tuples(st.integers(0, 1000), st.integers(0, 300)), max_size=30), st.sampled_from([0, 7, 64]))
def test_stripes_that_are_kept_give_the_bytes_of_the_file(reads, stripe_nbytes):
    content = np.random.default_rng(0).bytes(1000)

    def fill(offset, view):
        view[:] = content[offset : offset + len(view)]

    with StripeReader(len(content), fill, lambda: stripe_nbytes) as stream:
        for offset, count in reads:
            stream.seek(offset)
            assert stream.read(count) == content[offset : offset + count]
