"""Random orders and numbers that are the same in every release."""

import numpy as np

_MASK = 2**64 - 1
_ROUNDS = 6


def scramble(value: int) -> int:
    """SplitMix64's finaliser."""
    value = (value + 0x9E3779B97F4A7C15) & _MASK
    value = ((value ^ value >> 30) * 0xBF58476D1CE4E5B9) & _MASK
    value = ((value ^ value >> 27) * 0x94D049BB133111EB) & _MASK
    return value ^ value >> 31


def shuffled(position: int, length: int, seed: int) -> int:
    """The index at `position` of an endless series of permutations of `range(length)`.

    It takes constant time and memory.
    Grain's own shuffle loses an element at some lengths, and may change between releases.
    """
    epoch, index = divmod(position, length)
    key = scramble(scramble(seed) + epoch)
    half_bits = max(1, ((length - 1).bit_length() + 1) // 2)
    half_mask = (1 << half_bits) - 1
    while True:  # A Feistel network permutes a power of four; walk on until inside the range.
        left, right = index >> half_bits, index & half_mask
        for round_ in range(_ROUNDS):
            left, right = right, left ^ scramble(key + (round_ << 40) + right) & half_mask
        index = left << half_bits | right
        if index < length:
            return index


def random_numbers(count: int, *seeds: int) -> np.ndarray:
    # A bit generator's raw stream, unlike its distributions, is fixed across NumPy releases.
    return np.random.PCG64(seeds).random_raw(count).astype(int)
