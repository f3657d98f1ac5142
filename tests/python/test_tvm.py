"""TVM, compiling through archd."""

import pytest
from world import stats

import archd


@pytest.fixture
def schedules():
    import schedules

    import archd.tvm

    archd.tvm.install()
    return schedules


def test_each_schedule_gives_an_image_or_the_limit_that_it_breaks(schedules):
    from tvm.support.popen_pool import PopenPoolExecutor

    before = stats()["compiles"]
    pool = PopenPoolExecutor(max_workers=2, timeout=300)
    futures = [pool.submit(schedules.outcome, tiling) for tiling in schedules.TILINGS]
    reasons = [future.result() for future in futures]
    pool.shutdown()
    assert len(reasons) >= 200
    valid = 0
    for tiling, reason in zip(schedules.TILINGS, reasons, strict=True):
        threads = tiling.x * tiling.y
        if tiling.scope == "shared" and tiling.shared_bytes > 48 << 10:
            assert f"({tiling.shared_bytes:#x} bytes, 0xc000 max)" in reason, tiling
        elif threads > 1024:
            assert f"{threads}, which is {threads - 1024} over the limit of 1024" in reason, tiling
        elif tiling.shared_bytes > 99 << 10:
            assert str(tiling.shared_bytes - (99 << 10)) in reason, tiling
        else:
            assert reason == "", tiling
            valid += 1
    assert 100 < valid < 180
    assert stats()["compiles"] - before >= valid


def test_half_precision_compiles_and_a_repeat_is_a_hit(schedules):
    tiling, before = schedules.Tiling(16, 16, 16, "shared"), stats()["compiles"]
    for _ in range(2):
        schedules.build(tiling, "float16", "sm_90")
    assert stats()["compiles"] - before == 1


def test_an_error_keeps_its_type(schedules):
    with pytest.raises(archd.InvalidError, match="cannot run on sm_86"):
        schedules.build(schedules.Tiling(64, 64, 8, "shared"))
