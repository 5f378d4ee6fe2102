import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from partitioners import StorageError
from partitioners.engine.blocks import Block
from partitioners.engine.messages import Sealer, unseal


def block_of(content):
    return Block(3, 2**64 - 1, 5, len(content), memoryview(content))


@given(st.binary(max_size=50), st.integers(1, 40), st.data())
def test_a_sealed_block_comes_back_or_its_damage_is_noticed(content, repeats, data):
    block = block_of(content * repeats)
    message = bytearray(Sealer().seal(block))
    assert unseal(bytes(message)) == block
    message[data.draw(st.integers(0, len(message) - 1))] ^= data.draw(st.integers(1, 255))
    with pytest.raises(StorageError, match="damaged in the shuffle"):
        unseal(bytes(message))


def test_compression_pauses_after_noise_and_then_resumes():
    sealer, noise, text = Sealer(), block_of(random.Random(0).randbytes(5000)), block_of(b"text " * 1000)
    sizes = [len(sealer.seal(block)) for block in [text, noise, *[text] * 100]]
    assert sizes[0] == sizes[-1] < 200
    assert sizes[1] == sizes[2] > 5000
