"""DLPack on a card, or on the stand-in that KILN_CUDA_LIB names. One session lends to another."""

import gc

import numpy as np
import pytest

import kiln


@pytest.fixture
def sessions():
    try:
        return kiln.Session("cuda", strict=True), kiln.Session("cuda", strict=True)
    except kiln.errors.UnavailableError:
        pytest.skip("there is no CUDA device")


def test_memory_is_shared_and_outlives_its_first_owner(sessions):
    owner, borrower = sessions
    values = np.arange(6, dtype=np.float32).reshape(2, 3)
    (x,) = kiln.apply("neg", kiln.Tensor(values, session=owner))
    assert x.__dlpack_device__() == (2, 0)
    borrowed = kiln.from_dlpack(x, session=borrower)
    assert borrowed._place() == x._place() != borrowed._copy()._place()
    del x
    gc.collect()
    kiln.Tensor(np.full((2, 3), 9, np.float32), session=owner)
    np.testing.assert_array_equal(kiln.run("abs", borrowed), values)


def test_bfloat16_and_empty_arrays_pass(sessions):
    owner, borrower = sessions
    for values in np.array([1.5, -2], np.float32), np.zeros((0, 2), np.float32):
        (x,) = kiln.apply("cast", kiln.Tensor(values, session=owner), dtype="bfloat16")
        borrowed = kiln.from_dlpack(x, session=borrower)
        np.testing.assert_array_equal(kiln.run("cast", borrowed, dtype="float32"), values)


def test_a_session_on_the_cpu_refuses(sessions):
    x = kiln.Tensor(np.ones(4, np.float32), session=sessions[0])
    with pytest.raises(kiln.errors.ArgumentError, match="want cuda"):
        kiln.from_dlpack(x, session=kiln.Session("cpu"))
