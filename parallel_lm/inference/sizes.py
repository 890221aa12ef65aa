"""Each new shape costs a compilation, so arrays come in few sizes."""


def power_of_two(at_least: int) -> int:
    return 1 << max(0, at_least - 1).bit_length()
