"""A temporary file whose bytes nobody else can read."""

import io
import os
from typing import IO, Any, cast

from partitioners.units import MIB

_CIPHER_BLOCK_NBYTES = 16


class EncryptedFile(io.RawIOBase):
    """AES in counter mode, as for Spark's own spills, under a key that is only ever in this process's memory."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._key = cast(io.BufferedRandom, file), os.urandom(32)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        return self._file.seek(offset, whence)

    def write(self, buffer: Any) -> int:
        """Always adds to the end, as two texts under one part of the key stream would give each other away."""
        cipher, view = self._cipher_at(self._file.seek(0, os.SEEK_END)), memoryview(buffer).cast("B")
        for start in range(0, len(view), MIB):
            self._file.write(cipher.update(view[start : start + MIB]))
        return len(view)

    def readinto(self, buffer: Any) -> int:
        cipher, view = self._cipher_at(self._file.tell()), memoryview(buffer)
        return cipher.update_into(self._file.read(min(MIB, len(view))), view)

    def close(self) -> None:
        super().close()
        self._file.close()

    def _cipher_at(self, offset: int) -> Any:
        from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

        counter, skipped = divmod(offset, _CIPHER_BLOCK_NBYTES)
        cipher = Cipher(algorithms.AES(self._key), modes.CTR(counter.to_bytes(_CIPHER_BLOCK_NBYTES))).encryptor()
        cipher.update(bytes(skipped))
        return cipher
