"""Small models in which a permute can go several ways, at very different costs."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

Example = tuple[nn.Module, tuple[Tensor, ...]]


class Block(nn.Module):  # type: ignore[misc]
    """A function of an input and of some layers."""

    def __init__(self, function: Callable[..., Tensor], *layers: nn.Module) -> None:
        super().__init__()
        self.function = function
        self.layers = nn.ModuleList(layers)

    def forward(self, x: Tensor) -> Tensor:
        return self.function(x, *self.layers)


def conv(inputs: int, outputs: int, side: int = 3, stride: int = 1) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, side, stride, side // 2), nn.ReLU())


def box_head() -> Example:
    """Each side of a box is the mean of a distribution over 16 bins."""

    def run(x: Tensor, head: nn.Module, mean: nn.Module) -> Tensor:
        bins = head(x).view(1, 4, 16, -1).transpose(1, 2)
        return mean(bins.softmax(1)).flatten(1, 2)

    layers = nn.Conv2d(32, 64, 3, padding=1), nn.Conv2d(16, 1, 1, bias=False)
    return Block(run, *layers), (torch.randn(1, 32, 20, 20),)


def anchor_head() -> Example:
    def run(x: Tensor, stem: nn.Module, head: nn.Module) -> Tensor:
        anchors = head(stem(x)).view(1, 3, 13, 20, 20).permute(0, 1, 3, 4, 2)
        return anchors.sigmoid().reshape(1, -1, 13)

    return Block(run, conv(16, 32), nn.Conv2d(32, 39, 1)), (torch.randn(1, 16, 20, 20),)


def two_scale_head() -> Example:
    def run(x: Tensor, down: nn.Module, fine: nn.Module, coarse: nn.Module) -> Tensor:
        maps = fine(x), coarse(down(x))
        return torch.cat([each.permute(0, 2, 3, 1).reshape(1, -1, 4) for each in maps], 1)

    layers = conv(24, 48, 3, 2), nn.Conv2d(24, 24, 3, padding=1), nn.Conv2d(48, 24, 3, padding=1)
    return Block(run, *layers), (torch.randn(1, 24, 20, 20),)


def focus_stem() -> Example:
    model = nn.Sequential(nn.PixelUnshuffle(2), conv(12, 16), conv(16, 32, 3, 2))
    return model, (torch.randn(1, 3, 64, 64),)


def mlp_mixer() -> Example:
    def run(x: Tensor, patches: nn.Module, tokens: nn.Module, channels: nn.Module) -> Tensor:
        x = patches(x).flatten(2).transpose(1, 2)
        x = x + tokens(x.transpose(1, 2)).transpose(1, 2)
        return x + channels(x)

    def mlp(size: int) -> nn.Module:
        return nn.Sequential(nn.Linear(size, 2 * size), nn.ReLU(), nn.Linear(2 * size, size))

    return Block(run, nn.Conv2d(3, 48, 2, 2), mlp(64), mlp(48)), (torch.randn(1, 3, 16, 16),)


def gated_mixer() -> Example:
    def run(x: Tensor, up: nn.Module, across: nn.Module, down: nn.Module) -> Tensor:
        value, gate = up(x).relu().chunk(2, -1)
        return x + down(value * across(gate.transpose(1, 2)).transpose(1, 2))

    layers = nn.Linear(32, 128), nn.Linear(49, 49), nn.Linear(64, 32)
    return Block(run, *layers), (torch.randn(1, 49, 32),)


def attend(x: Tensor, project: nn.Module, heads: int) -> Tensor:
    batch, tokens, _ = x.shape
    query, key, value = project(x).view(batch, tokens, 3, heads, -1).permute(2, 0, 3, 1, 4)
    mixed = (query @ key.transpose(2, 3)).softmax(-1) @ value
    return mixed.transpose(1, 2).reshape(x.shape)


def attention() -> Example:
    def run(x: Tensor, project: nn.Module, out: nn.Module) -> Tensor:
        return x + out(attend(x, project, 4))

    return Block(run, nn.Linear(64, 192), nn.Linear(64, 64)), (torch.randn(1, 48, 64),)


def window_attention() -> Example:
    def run(x: Tensor, before: nn.Module, project: nn.Module, after: nn.Module) -> Tensor:
        windows = before(x).view(32, 2, 4, 2, 4).permute(1, 3, 2, 4, 0).reshape(4, 16, 32)
        mixed = attend(windows, project, 2).view(2, 2, 4, 4, 32)
        return after(mixed.permute(4, 0, 2, 1, 3).reshape(1, 32, 8, 8))

    return Block(run, conv(8, 32), nn.Linear(32, 96), conv(32, 8)), (torch.randn(1, 8, 8, 8),)


def upscaler() -> Example:
    model = nn.Sequential(
        conv(3, 32, 5), conv(32, 16), nn.Conv2d(16, 27, 3, 1, 1), nn.PixelShuffle(3)
    )
    return model, (torch.randn(1, 3, 32, 32),)


def two_step_upscaler() -> Example:
    steps = [part for _ in range(2) for part in (conv(16, 64), nn.PixelShuffle(2))]
    return nn.Sequential(conv(3, 16), *steps, nn.Conv2d(16, 3, 3, 1, 1)), (
        torch.randn(1, 3, 16, 16),
    )


def temporal() -> Example:
    def run(x: Tensor, first: nn.Module, *layers: nn.Conv1d) -> Tensor:
        x = first(x)
        for layer in layers:
            x = x + layer(functional.pad(x, (2 * layer.dilation[0], 0))).relu()
        return x.mean(2)

    layers = [nn.Conv1d(32, 32, 3, dilation=dilation) for dilation in (1, 2)]
    return Block(run, nn.Conv1d(40, 32, 1), *layers), (torch.randn(1, 40, 100),)


def speech_block() -> Example:
    """The convolutions of a Conformer."""

    def run(x: Tensor, norm: nn.Module, up: nn.Module, along: nn.Module, down: nn.Module) -> Tensor:
        gated = functional.glu(up(norm(x).transpose(1, 2)), 1)
        return x + down(along(gated).relu()).transpose(1, 2)

    layers = nn.Conv1d(48, 96, 1), nn.Conv1d(48, 48, 7, padding=3, groups=48), nn.Conv1d(48, 48, 1)
    return Block(run, nn.LayerNorm(48), *layers), (torch.randn(1, 64, 48),)


def group_norm() -> Example:
    model = nn.Sequential(nn.Conv2d(8, 32, 3), nn.GroupNorm(4, 32), nn.ReLU(), nn.Conv2d(32, 8, 1))
    return model, (torch.randn(1, 8, 14, 14),)


def channel_softmax() -> Example:
    """The head of a segmenter."""
    return nn.Sequential(conv(8, 16), nn.Conv2d(16, 5, 1), nn.Softmax(1)), (
        torch.randn(1, 8, 32, 32),
    )


BLOCKS = {
    each.__name__: each
    for each in (
        *(box_head, anchor_head, two_scale_head, focus_stem, mlp_mixer, gated_mixer, attention),
        *(window_attention, upscaler, two_step_upscaler, temporal, speech_block, group_norm),
        channel_softmax,
    )
}
