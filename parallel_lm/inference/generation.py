"""Greedy generation in which a finished sequence gives its slot to the next at once.

Prompts are read ahead, packed into full rows, and wait there for a slot. Every choice depends on
the requests and the generated tokens alone, so hosts that share a mesh stay in step.
"""

import collections
import dataclasses
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from parallel_lm.inference.decoder import Decoder, Memory, Packed
from parallel_lm.inference.sizes import power_of_two

_CACHE_BYTES_PER_DEVICE = 4 * 2**30
_SMALLEST_CAPACITY = 64
_PROMPT_ROW = 256
# A step with fewer multiplications in its layers is too quick to repay compiling a smaller one.
_SMALLEST_STEP = 2**29


class Request(NamedTuple):
    prompt: Sequence[int]
    """At least one token."""
    limit: int
    """Most tokens to generate; at least one."""


@dataclasses.dataclass
class _Running:
    number: int
    token: int
    position: int
    limit: int
    output: list[int] = dataclasses.field(default_factory=list)


def generate(
    decoder: Decoder, requests: Sequence[Request], stops: Callable[[int], bool], batch: int
) -> Iterator[tuple[int, list[int]]]:
    """(index, tokens) as requests finish. A token that `stops` is the last of its output."""
    if not requests:
        return
    slots = _Slots(decoder, requests, batch)
    while slots.refill():
        for slot, token in enumerate(slots.step()):
            if running := slots.running[slot]:
                running.output.append(token)
                running.token, running.position = token, running.position + 1
                if stops(token) or len(running.output) == running.limit:
                    slots.running[slot] = None
                    yield running.number, running.output


class _Slots:
    """The cache, and who is in it. It is as large as its sequences need, in powers of two."""

    def __init__(self, decoder: Decoder, requests: Sequence[Request], batch: int) -> None:
        self._decoder, self._requests = decoder, requests
        config, layout = decoder.config, decoder.layout
        # Longest first: neighbours are alike in length, and the last to finish are short.
        order = sorted(range(len(requests)), key=lambda n: -len(requests[n].prompt))
        self._waiting = collections.deque(order)
        self._ways = layout.size("batch")
        longest = self._capacity_for(max(len(prompt) + limit for prompt, limit in requests))
        token_bytes = 2 * config.layers * config.groups * config.head_size * layout.dtype.itemsize
        room = _CACHE_BYTES_PER_DEVICE * layout.size("heads") // (longest * token_bytes)
        self._most = min(batch, power_of_two(room + 1) // 2 or 1)
        self._fewest = _SMALLEST_STEP // (12 * config.layers * config.width**2)
        self.running: list[_Running | None] = [None] * self._slots_for(len(requests))
        self._capacity = self._capacity_for(len(requests[order[0]].prompt))
        self._cache = decoder.empty_cache(len(self.running), self._capacity)
        self._ahead: tuple[Packed, list[Memory]] | None = None
        self._read_ahead: set[int] = set()

    def _slots_for(self, sequences: int) -> int:
        each = power_of_two(max(-(-sequences // self._ways), self._fewest))
        return self._ways * min(each, self._most)

    def _capacity_for(self, tokens: int) -> int:
        return min(power_of_two(max(tokens, _SMALLEST_CAPACITY)), self._decoder.config.context)

    def refill(self) -> bool:
        """Gives every free slot to a waiting request. False once all have finished."""
        admitted = {}
        for slot, running in enumerate(self.running):
            if running is None and self._waiting:
                number = self._waiting.popleft()
                prompt, limit = self._requests[number]
                self.running[slot] = _Running(number, prompt[-1], len(prompt) - 1, limit)
                admitted[number] = slot
        busy = [slot for slot, running in enumerate(self.running) if running]
        if not busy:
            return False
        capacity = self._capacity_for(1 + max(r.position for r in self.running if r))
        count = len(self.running) if admitted else self._slots_for(len(busy))
        if (count, capacity) != (len(self.running), self._capacity):
            idle = [slot for slot, running in enumerate(self.running) if not running]
            kept = sorted((busy + idle)[:count])
            self._decoder.resized(self._cache, np.array(kept, np.int32), capacity)
            self.running, self._capacity = [self.running[slot] for slot in kept], capacity
        while admitted:
            self._insert(admitted)
        return True

    def _insert(self, admitted: dict[int, int]) -> None:
        """Moves the prompts that have been read from `admitted` into their slots."""
        if not self._ahead or not self._read_ahead:
            packed, self._read_ahead = self._pack(itertools.chain(admitted, self._waiting))
            self._ahead = packed, self._decoder.read(packed)
        packed, memories = self._ahead
        slots_BL = np.full_like(packed.segments_BL, len(self.running))
        for number in self._read_ahead & admitted.keys():
            slots_BL[packed.segments_BL == number] = admitted.pop(number)
            self._read_ahead.remove(number)
        self._decoder.insert(self._cache, memories, slots_BL, packed)

    def _pack(self, numbers: Iterator[int]) -> tuple[Packed, set[int]]:
        """As many of the next prompts as fit. A step feeds each one's last token."""
        first = next(numbers)
        length = power_of_two(max(len(self._requests[first].prompt), _PROMPT_ROW))
        fields = np.zeros((3, self._ways, length), np.int32)
        fields[2] = -1
        row, used, taken = 0, 0, set()
        for number in itertools.chain([first], numbers):
            tokens = self._requests[number].prompt[:-1]
            if used + len(tokens) > length:
                row, used = row + 1, 0
            if row == self._ways:
                break
            place = fields[:, row, used : used + len(tokens)]
            place[0], place[1], place[2] = tokens, range(len(tokens)), number
            used += len(tokens)
            taken.add(number)
        return Packed(*fields), taken

    def step(self) -> list[int]:
        fed = np.array([(r.token, r.position) if r else (0, 0) for r in self.running], np.int32)
        return self._decoder.step(self._cache, fed[:, 0], fed[:, 1])
