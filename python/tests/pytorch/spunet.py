"""A U-Net of the shape of Pointcept's SpUNet, for any library that has spconv's interface."""

from functools import partial
from types import ModuleType
from typing import Any

import torch
from torch import nn

CHANNELS = (32, 64, 128, 256, 256, 128, 96, 96)
DEPTHS = (2, 3, 4, 6, 2, 2, 2, 2)


def build(
    spconv: ModuleType,
    inputs: int,
    classes: int,
    channels: tuple[int, ...] = CHANNELS,
    depths: tuple[int, ...] = DEPTHS,
) -> nn.Module:
    """Return the network, which takes features and sites to a row of logits for each."""
    norm, chain = partial(nn.BatchNorm1d, eps=1e-3, momentum=0.01), spconv.SparseSequential
    same = partial(spconv.SubMConv3d, padding=1, bias=False)

    class Block(spconv.SparseModule):  # type: ignore[misc,name-defined]
        def __init__(self, given: int, width: int, key: str) -> None:
            super().__init__()
            self.conv1, self.bn1 = same(given, width, 3, indice_key=key), norm(width)
            self.conv2, self.bn2 = same(width, width, 3, indice_key=key), norm(width)
            self.relu, self.proj = nn.ReLU(), chain(nn.Identity())
            if given != width:
                self.proj = chain(spconv.SubMConv3d(given, width, 1, bias=False), norm(width))

        def forward(self, x: Any) -> Any:  # noqa: ANN401, RUF100
            y = self.conv1(x)
            y = self.conv2(y.replace_feature(self.relu(self.bn1(y.features))))
            return y.replace_feature(self.relu(self.bn2(y.features) + self.proj(x).features))

    def stage(given: int, width: int, depth: int, level: int) -> nn.Module:
        return chain(*[Block(width if i else given, width, f"subm{level}") for i in range(depth)])

    class UNet(nn.Module):  # type: ignore[misc,unused-ignore]
        def __init__(self) -> None:
            super().__init__()
            levels, base = len(channels) // 2, channels[0]
            self.stem = chain(same(inputs, base, 5, indice_key="stem"), norm(base), nn.ReLU())
            self.down, self.enc, self.up, self.dec = (nn.ModuleList() for _ in range(4))
            for i in range(levels):
                fine, coarse = (base, *channels)[i : i + 2]
                below, above = channels[-i - 2], channels[-i - 1]
                options = {"bias": False, "indice_key": f"down{i}"}
                down = spconv.SparseConv3d(fine, coarse, 2, stride=2, **options)
                up = spconv.SparseInverseConv3d(below, above, 2, **options)
                self.down.append(chain(down, norm(coarse), nn.ReLU()))
                self.enc.append(stage(coarse, coarse, depths[i], i + 1))
                self.up.append(chain(up, norm(above), nn.ReLU()))
                self.dec.append(stage(above + fine, above, depths[-i - 1], i))
            self.final = spconv.SubMConv3d(channels[-1], classes, 1, padding=1, bias=True)

        def forward(self, features: torch.Tensor, sites: torch.Tensor) -> torch.Tensor:
            batches, *shape = (sites.max(0).values + torch.tensor([1, 96, 96, 96])).tolist()
            x, skips = self.stem(spconv.SparseConvTensor(features, sites, shape, batches)), []
            for down, enc in zip(self.down, self.enc, strict=True):
                skips.append(x)
                x = enc(down(x))
            for up, dec in zip(self.up[::-1], self.dec[::-1], strict=True):
                x = up(x)
                x = dec(x.replace_feature(torch.cat((x.features, skips.pop().features), 1)))
            return self.final(x).features

    return UNet()
