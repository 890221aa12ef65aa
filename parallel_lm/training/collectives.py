"""Counts the collectives that one run of a compiled program executes, from its HLO text."""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

_KINDS = ("all-gather", "all-reduce", "reduce-scatter", "all-to-all", "collective-permute")
_COMPUTATION = re.compile(r"^(ENTRY )?%(\S+) [^\n]*\{\n(.*?)^\}$", re.M | re.S)
_INSTRUCTION = re.compile(r"^  (?:ROOT )?%(\S+) = (.*?) ([a-z-]+)\((.*?)\)(.*)", re.M)


class _Instruction(NamedTuple):
    shape: str
    operation: str
    arguments: str
    attributes: str

    @property
    def operands(self) -> list[str]:
        return re.findall(r"%([^\s,]+)", self.arguments)

    def calls(self, role: str) -> list[str]:
        return re.findall(rf"\b(?:{role})=%([^\s,]+)", self.attributes)


_Body = dict[str, _Instruction]


def collectives(hlo_text: str) -> dict[str, dict[str, int]]:
    """Returns, for each kind of collective, its `count`, how many of those are `asynchronous`, and
    their `bytes` on a device.

    Bytes are those of the whole array: a gather's result, and a reduction's input.
    """
    bodies, entry = {}, ""
    for is_entry, name, text in _COMPUTATION.findall(hlo_text):
        bodies[name] = {own: _Instruction(*rest) for own, *rest in _INSTRUCTION.findall(text)}
        entry = name if is_entry else entry
    totals: dict[str, dict[str, int]] = {}
    for kind, times, asynchronous, size in _executed(bodies, entry, 1, False):
        total = totals.setdefault(kind, {"count": 0, "asynchronous": 0, "bytes": 0})
        total["count"] += times
        total["asynchronous"] += times * asynchronous
        total["bytes"] += times * size
    return dict(sorted(totals.items()))


def _executed(
    bodies: dict[str, _Body], name: str, times: int, behind: bool
) -> Iterator[tuple[str, int, bool, int]]:
    body = bodies[name]
    # On a TPU, a collective that runs behind other work is repeated in each fusion of a chain.
    starts_chain = any('"AsyncCollectiveStart"' in line.attributes for line in body.values())
    for line in body.values():
        kind = line.operation.removesuffix("-done")
        if kind in _KINDS and (starts_chain or "chain_id=" not in line.attributes):
            whole = [body[x] for x in line.operands] if kind == "reduce-scatter" else [line]
            if name.startswith("all-reduce-scatter"):  # A fusion that is emitted as one.
                kind = "reduce-scatter"
            asynchronous = behind or starts_chain or line.operation.endswith("-done")
            yield kind, times, asynchronous, sum(_bytes(array.shape) for array in whole)
        elif line.operation in ("while", "fusion", "call", "async-start"):
            repeats = _trips(bodies, body, line) if line.operation == "while" else 1
            for callee in line.calls("body|calls|to_apply"):
                started = behind or line.operation == "async-start"
                yield from _executed(bodies, callee, times * repeats, started)


def _bytes(shape: str) -> int:
    arrays = re.findall(r"\b(?:pred|[a-z]+(\d+)\w*)\[([\d,]*)\]", shape)
    return sum(
        int(bits or 8) // 8 * math.prod(map(int, re.findall(r"\d+", lengths)))
        for bits, lengths in arrays
    )


def _trips(bodies: dict[str, _Body], outer: _Body, loop: _Instruction) -> int:
    """Counts the trips of a loop that goes up to a constant, as a scan does. Any other loop counts
    as one."""
    if known := re.search(r'"known_trip_count":\{"n":"(\d+)"', loop.attributes):
        return int(known[1])
    condition = bodies[loop.calls("condition")[0]]
    test = list(condition.values())[-1]
    if "direction=LT" not in test.attributes:
        return 1
    counter, limit = (_uncopied(condition, name) for name in test.operands)
    place, initial = re.search(r"index=(\d+)", counter.attributes), outer[loop.operands[0]]
    if not place or limit.operation != "constant" or initial.operation != "tuple":
        return 1
    first = _uncopied(outer, initial.operands[int(place[1])])  # Not 0 if a pass was peeled off.
    return int(limit.arguments) - (int(first.arguments) if first.operation == "constant" else 0)


def _uncopied(body: _Body, name: str) -> _Instruction:
    line = body[name]
    return _uncopied(body, line.operands[0]) if line.operation == "copy" else line
