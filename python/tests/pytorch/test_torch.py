import gc
import sys
import time

import pytest
import torch
from torch.testing import assert_close

import kiln
import kiln.torch
from kiln._openmp import _runtime, asleep


@pytest.mark.parametrize("name", ["float32", "float16", "bfloat16", "int64", "uint8", "bool"])
def test_dlpack_shares_memory_both_ways(name):
    x = (torch.arange(6).reshape(2, 3) % 2).to(getattr(torch, name))
    borrowed, want, address = kiln.from_dlpack(x), x.clone(), x.data_ptr()
    back = torch.from_dlpack(borrowed)
    assert (borrowed.dtype, borrowed.shape, back.data_ptr()) == (name, (2, 3), address)
    del x, borrowed
    gc.collect()
    assert_close(back, want)
    assert_close(torch.from_dlpack(kiln.from_dlpack(want.t())), want.t())


CALLS = {
    "matmul": (lambda a, b: a @ b, [(3, 4), (4, 2)], {}),
    "add": (torch.add, [(3, 4), (3, 4)], {}),
    "softmax": (lambda a: a.softmax(0), [(3, 4)], {"axis": 0}),
    "sort": (lambda a: a.sort(1).values, [(3, 4)], {"axis": 1}),
}


@pytest.mark.parametrize("name", CALLS)
def test_an_op_has_pytorchs_values_and_gradients(name):
    reference, shapes, attrs = CALLS[name]
    torch.manual_seed(1)
    inputs = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]

    def call(*inputs):
        y = kiln.torch.run(name, *inputs, **attrs)
        return (y[0] if isinstance(y, tuple) else y).mul_(2)

    assert_close(call(*inputs), 2 * reference(*inputs))
    assert torch.autograd.gradcheck(call, inputs)


def test_an_update_is_in_place_and_stays_within_its_tensor():
    for view in (lambda x: x[1, 1:38], lambda x: x[:, 5]):
        fenced, want = torch.full((3, 39), 7.0), torch.full((3, 39), 7.0)
        view(want).sub_(0.5)
        gradient = torch.ones(view(fenced).shape)
        kiln.torch.run("nn.sgd", view(fenced), gradient, torch.zeros_like(gradient), rate=0.5)
        assert_close(fenced, want)


@pytest.mark.skipif(sys.platform != "linux", reason="it needs GCC's interface to OpenMP")
def test_pytorchs_threads_sleep_through_a_call_and_work_after_a_failure():
    x = torch.ones(1 << 20)
    assert (x + x).sum() == 2 << 20
    with asleep(x):
        start = time.process_time()
        time.sleep(0.1)
        assert time.process_time() - start < 0.02
        assert _runtime.omp_get_level() == 1
    with pytest.raises(kiln.errors.ShapeError):
        kiln.torch.run("add", x, x[:5])
    assert _runtime.omp_get_level() == 0
    assert (x + x).sum() == 2 << 20
