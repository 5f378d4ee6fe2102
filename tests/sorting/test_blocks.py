import pytest
from hypothesis import given
from hypothesis import strategies as st

from partitioners import StorageError
from partitioners.sorting.blocks import Block, seal, unseal


@given(st.binary(max_size=50), st.data())
def test_a_sealed_block_comes_back_or_its_damage_is_noticed(content, data):
    block = Block(3, 2**64 - 1, 5, len(content), memoryview(content))
    message = bytearray(seal(block))
    assert unseal(bytes(message)) == block
    message[data.draw(st.integers(0, len(message) - 1))] ^= data.draw(st.integers(1, 255))
    with pytest.raises(StorageError, match="damaged in the shuffle"):
        unseal(bytes(message))
