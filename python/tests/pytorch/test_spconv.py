"""kiln.spconv against spconv's CPU package."""

import contextlib
import copy

import pytest
import spconv.pytorch as theirs
import spunet
import torch
from torch.testing import assert_close

import kiln.spconv as ours
from kiln.errors import KilnError


@pytest.fixture(autouse=True)
def _spconv_on_a_cpu(monkeypatch):
    """spconv's backward pass asks for a CUDA stream, also on a CPU."""
    monkeypatch.setattr(theirs.ops, "get_current_stream", lambda: 0)
    torch.manual_seed(1)


@contextlib.contextmanager
def threads_for(library):
    """On more than one thread, spconv's CPU package gives some wrong rows."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1 if library is theirs else threads)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def cloud(shape, channels=3, fill=0.3):
    sites = (torch.rand(2, *shape) < fill).nonzero().int()
    return torch.randn(len(sites), channels), sites[torch.randperm(len(sites))]


def results(library, make, features, sites, shape):
    """Return the dense output, its sites in order, and the gradients."""
    torch.manual_seed(2)
    layer, features = make(library), features.clone().requires_grad_()
    with threads_for(library):
        y = layer(library.SparseConvTensor(features, sites, shape, 2))
        dense = y.dense()
        dense.backward(torch.randn(dense.shape))
    grads = [p.grad for p in (features, *layer.parameters())]
    return dense, y.indices.unique(dim=0), layer.state_dict(), grads


def there_and_back(s, down, size):
    up = s.SparseInverseConv3d(down.out_channels, 2, size, "key")
    return s.SparseSequential(down, torch.nn.Tanh(), up)


LAYERS = {
    "submanifold": lambda s: s.SubMConv3d(3, 5, 3),
    "uneven submanifold": lambda s: s.SubMConv3d(3, 5, (5, 1, 3), padding=1, dilation=(1, 1, 2)),
    "one tap": lambda s: s.SubMConv3d(3, 5, 1, padding=1),
    "one tap, strided": lambda s: s.SparseConv3d(3, 5, 1, 2),
    "halving": lambda s: s.SparseConv3d(3, 5, 2, 2),
    "growing": lambda s: s.SparseConv3d(3, 5, 3),
    "uneven": lambda s: s.SparseConv3d(3, 5, (3, 2, 3), (2, 1, 3), (1, 0, 2), (1, 2, 1)),
    "transposed": lambda s: s.SparseConvTranspose3d(3, 5, (3, 2, 3), (2, 2, 1), (1, 0, 1)),
    "inverse": lambda s: there_and_back(s, s.SparseConv3d(3, 4, 3, 2, 1, indice_key="key"), 3),
    "max pool": lambda s: s.SparseSequential(torch.nn.Softplus(), s.SparseMaxPool3d(3, 2, 1)),
    "tables": lambda s: s.SparseSequential(
        s.ConcatTable().add(s.SubMConv3d(3, 3, 3)).add(s.Identity()),
        s.AddTable(),
        s.ConcatTable().add(s.SparseBatchNorm(3)).add(s.SparseReLU()),
        s.JoinTable(),
    ),
    "2d": lambda s: s.SparseSequential(s.SubMConv2d(3, 4, 3), s.SparseConv2d(4, 2, (3, 2), 2, 1)),
    "1d": lambda s: s.SparseSequential(s.SubMConv1d(3, 4, 3), s.SparseConvTranspose1d(4, 2, 3, 2)),
}


@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_has_spconvs_weights_sites_values_and_gradients(name):
    shape = {"1d": [40], "2d": [9, 8]}.get(name, [9, 8, 7])
    case = (LAYERS[name], *cloud(shape), shape)
    assert_close(results(ours, *case), results(theirs, *case), rtol=1e-4, atol=1e-4)


def test_pools_that_spconv_lacks_on_a_cpu():
    x = ours.SparseConvTensor(*cloud([8, 8, 6]), [8, 8, 6], 3)
    dense, occupied = x.dense(), x.replace_feature(torch.ones(len(x.indices), 1)).dense()
    pool = torch.nn.functional.avg_pool3d
    means = (pool(dense, 2) / pool(occupied, 2)).nan_to_num()
    assert_close(ours.SparseAvgPool3d(2)(x).dense(), means)
    first = x.features[x.indices[:, 0] == 0]
    assert_close(ours.SparseGlobalAvgPool()(x)[::2], torch.stack([first.mean(0), torch.zeros(3)]))
    assert_close(ours.SparseGlobalMaxPool()(x)[0], first.amax(0))
    again = ours.SparseConvTensor.from_dense(x.dense(channels_first=False))
    assert_close(again.dense(), dense)


def test_a_unet_loads_spconvs_weights_and_trains_in_step_with_it():
    features, sites = cloud([40, 40, 24], 4, 0.05)
    features = features.double()
    labels, small = torch.randint(5, (len(sites),)), (8, 12, 16, 24, 24, 16, 12, 12)
    models = [
        spunet.build(s, 4, 5, small, (1, 2, 1, 1, 1, 1, 1, 2)).double() for s in (theirs, ours)
    ]
    models[1].load_state_dict(models[0].state_dict())
    histories = []
    for library, model in zip((theirs, ours), models, strict=True):
        optimizer, losses = torch.optim.SGD(model.parameters(), 0.05), []
        with threads_for(library):
            for _ in range(3):
                optimizer.zero_grad()
                losses.append(torch.nn.functional.cross_entropy(model(features, sites), labels))
                losses[-1].backward()
                optimizer.step()
            with torch.inference_mode():
                histories.append((losses, model.eval()(features, sites), model.state_dict()))
    assert histories[1][0][2] < histories[1][0][0]
    assert_close(histories[1], histories[0])


def test_no_sites_autocast_and_copies():
    layer = there_and_back(ours, ours.SparseConv3d(3, 4, 2, 2, indice_key="key"), 2)
    features, sites = cloud([4, 4, 4])
    empty = layer(ours.SparseConvTensor(features[:0], sites[:0], [4, 4, 4], 2))
    empty.features.sum().backward()
    assert empty.features.shape == (0, 2)
    x = ours.SparseConvTensor(features, sites, [4, 4, 4], 2)
    want = layer(x)
    with torch.autocast("cpu", torch.bfloat16):
        got = copy.deepcopy(layer)(x).features
    got.sum().backward()
    assert got.dtype == torch.bfloat16
    assert_close(got.float(), want.features, rtol=0, atol=0.02)
    assert_close(copy.deepcopy(x).dense(), x.dense())


def test_mistakes_are_named():
    features, sites = cloud([4, 4, 4])
    x = ours.SparseConvTensor(features, sites, [4, 4, 4], 2)
    down = ours.SparseConv3d(3, 3, 2, 2, indice_key="key")
    repeated = ours.SparseConvTensor(features, sites * 0, [4, 4, 4], 2)
    for words, call in {
        "int32": lambda: ours.SparseConvTensor(features, sites.long(), [4, 4, 4], 2),
        "want distinct sites": lambda: down(repeated),
        "3 channels, want 2": lambda: ours.SubMConv3d(2, 2, 3)(x),
        "1 features for": lambda: down(x.replace_feature(features[:1])),
        "is taken": lambda: down(down(x)),
        "no strided": lambda: ours.SparseInverseConv3d(3, 3, 2, "other")(down(x)),
        "kernel size": lambda: ours.SparseInverseConv3d(3, 3, 3, "key")(down(x)),
        "3 axes, want 2": lambda: ours.SubMConv2d(3, 3, 3)(x),
    }.items():
        with pytest.raises(KilnError, match=words):
            call()
