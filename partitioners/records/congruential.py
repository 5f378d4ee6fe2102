"""The random numbers behind the records: linear congruential generators that can start at any step."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from partitioners.order.keys import Words

_LOW_32, _32 = np.uint64(0xFFFFFFFF), np.uint64(32)
_Wide = tuple[Words, Words]  # the high and low halves of 128-bit numbers


@dataclass(frozen=True)
class Congruential:
    """x(0) = 0 and x(n+1) = multiplier * x(n) + increment, modulo 2^128."""

    multiplier: int
    increment: int

    def at(self, step: int) -> int:
        # The geometric series, with the modulus widened so that the division is exact.
        power = pow(self.multiplier, step, (self.multiplier - 1) << 128)
        return (power - 1) // (self.multiplier - 1) * self.increment % (1 << 128)

    def stretch(self, first: int, count: int) -> _Wide:
        """x(first) and the `count - 1` after it, by x(first + k) = multiplier^k * x(first) + x(k)."""
        (power_high, power_low), (start_high, start_low) = _jumps(self, count.bit_length())
        return _multiply_add(
            (power_high[:count], power_low[:count]), self.at(first), (start_high[:count], start_low[:count])
        )


@lru_cache(maxsize=32)
def _jumps(generator: Congruential, doublings: int) -> tuple[_Wide, _Wide]:
    """multiplier^k and x(k) for every k below 2^doublings."""
    zero = np.zeros(1, np.uint64)
    if not doublings:
        return (zero, zero + np.uint64(1)), (zero, zero)
    powers, starts = _jumps(generator, doublings - 1)
    half = len(powers[0])
    more_powers = _multiply_add(powers, pow(generator.multiplier, half, 1 << 128), (zero, zero))
    more_starts = _multiply_add(powers, generator.at(half), starts)
    return _join(powers, more_powers), _join(starts, more_starts)


def _join(first: _Wide, second: _Wide) -> _Wide:
    return np.concatenate([first[0], second[0]]), np.concatenate([first[1], second[1]])


def _multiply_add(numbers: _Wide, factor: int, addends: _Wide) -> _Wide:
    high, low = numbers
    factor_high, factor_low = map(np.uint64, divmod(factor, 1 << 64))
    # NumPy drops the upper half of a 64-bit product, so that half is built from 32-bit parts.
    upper, lower = low >> _32, low & _LOW_32
    middle = upper * (factor_low & _LOW_32) + ((lower * (factor_low & _LOW_32)) >> _32)
    carried = (lower * (factor_low >> _32) + (middle & _LOW_32)) >> _32
    result_high = upper * (factor_low >> _32) + (middle >> _32) + carried + high * factor_low + low * factor_high
    result_low = low * factor_low + addends[1]
    return result_high + addends[0] + (result_low < addends[1]), result_low
