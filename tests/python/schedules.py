"""Schedules of a matrix product, as a tuner would try them."""

import itertools
from typing import NamedTuple

import tvm
from tvm import te

SIZE = 512


class Tiling(NamedTuple):
    x: int
    y: int
    depth: int
    scope: str

    @property
    def shared_bytes(self):
        return (self.x + self.y) * self.depth * 4


TILINGS = [
    Tiling(*values)
    for values in itertools.product(
        (4, 8, 16, 32, 128), (4, 8, 16, 32, 64), (8, 32, 128, 512), ("shared", "shared.dyn")
    )
]


def schedule(tiling, dtype="float32"):
    a, b = (te.placeholder((SIZE, SIZE), dtype, name=name) for name in "AB")
    k = te.reduce_axis((0, SIZE), "k")
    c = te.compute((SIZE, SIZE), lambda i, j: te.sum(a[i, k] * b[k, j], axis=k), name="C")
    plan = tvm.s_tir.Schedule(te.create_prim_func([a, b, c]))
    block = plan.get_sblock("C")
    (by, ty), (bx, tx), (outer, inner) = (
        plan.split(loop, [None, size])
        for loop, size in zip(
            plan.get_loops(block), (tiling.y, tiling.x, tiling.depth), strict=True
        )
    )
    plan.reorder(by, bx, ty, tx, outer, inner)
    for loop, axis in zip(
        (by, bx, ty, tx), ("blockIdx.y", "blockIdx.x", "threadIdx.y", "threadIdx.x"), strict=True
    ):
        plan.bind(loop, axis)
    for operand in (0, 1):
        copy = plan.cache_read(block, operand, tiling.scope)
        plan.compute_at(copy, outer)
        _, y, x = plan.split(plan.fuse(*plan.get_loops(copy)[-2:]), [None, tiling.y, tiling.x])
        plan.bind(y, "threadIdx.y")
        plan.bind(x, "threadIdx.x")
    return plan.mod


def build(tiling, dtype="float32", arch="sm_86"):
    return tvm.compile(schedule(tiling, dtype), target={"kind": "cuda", "arch": arch})


def outcome(tiling):
    """The reason for which it cannot run, or nothing."""
    try:
        build(tiling)
    except Exception as error:
        return str(error)
    return ""
