"""What is known of a compiled kernel."""

from typing import NamedTuple


class KernelInfo(NamedTuple):
    """What the compiler reported. Registers and memory are 0 for PTX."""

    symbol: str
    signature: str
    parameter_sizes: tuple[int, ...]
    parameter_kinds: str
    registers: int
    shared_bytes: int
    local_bytes: int
    spill_bytes: int
    largest_block: int
