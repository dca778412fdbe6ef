"""The architectures of the benchmark, with seeded weights and one input each."""

import importlib
from collections.abc import Callable
from typing import Any

import torch
from blocks import Example
from torch import nn


class FirstOutput(nn.Module):  # type: ignore[misc]
    """Gives the hidden states of a transformers model as a plain tensor."""

    def __init__(self, model: nn.Module, argument: str) -> None:
        super().__init__()
        self.model = model
        self.argument = argument

    def forward(self, x: torch.Tensor) -> Any:
        return self.model(**{self.argument: x})[0]


def from_torchvision(name: str, size: int = 224) -> Callable[[], Example]:
    def make() -> Example:
        import torchvision

        return torchvision.models.get_model(name), (torch.randn(1, 3, size, size),)

    return make


def from_timm(name: str, size: int) -> Callable[[], Example]:
    def make() -> Example:
        import timm

        return timm.create_model(name), (torch.randn(1, 3, size, size),)

    return make


def from_examples(module: str, name: str, *shapes: tuple[int, ...]) -> Callable[[], Example]:
    """One of the models that ExecuTorch ships."""

    def make() -> Example:
        found = getattr(importlib.import_module(f"executorch.examples.models.{module}"), name)
        return found(), tuple(torch.randn(shape) for shape in shapes)

    return make


def bert() -> Example:
    from transformers import BertConfig, BertModel

    config = BertConfig(
        hidden_size=128, num_hidden_layers=2, num_attention_heads=2, intermediate_size=512
    )
    tokens = torch.randint(config.vocab_size, (1, 128), dtype=torch.int32)
    return FirstOutput(BertModel(config, add_pooling_layer=False), "input_ids"), (tokens,)


def whisper() -> Example:
    from transformers import WhisperConfig
    from transformers.models.whisper.modeling_whisper import WhisperEncoder

    config = WhisperConfig(encoder_layers=2, max_source_positions=150)
    return FirstOutput(WhisperEncoder(config), "input_features"), (torch.randn(1, 80, 300),)


def conformer() -> Example:
    from transformers import Wav2Vec2ConformerConfig
    from transformers.models.wav2vec2_conformer import modeling_wav2vec2_conformer as modeling

    config = Wav2Vec2ConformerConfig(
        hidden_size=144,
        num_hidden_layers=2,
        num_attention_heads=4,
        intermediate_size=576,
        position_embeddings_type=None,
    )
    encoder = modeling.Wav2Vec2ConformerEncoder(config)
    return FirstOutput(encoder, "hidden_states"), (torch.randn(1, 100, 144),)


# The CNNs, which are measured in int8 too.
QUANTISED = {
    "resnet18": from_torchvision("resnet18"),
    "mobilenet_v2": from_torchvision("mobilenet_v2"),
    "mobilenet_v3_small": from_torchvision("mobilenet_v3_small"),
    "efficientnet_b0": from_torchvision("efficientnet_b0"),
    "shufflenet_v2": from_torchvision("shufflenet_v2_x1_0"),
    "convnext_tiny": from_torchvision("convnext_tiny"),
}
ARCHITECTURES = QUANTISED | {
    # Not in int8: Vela 5.1.0 crashes on the graph that ExecuTorch's own passes give for Ethos-U55.
    "mobilevit_xxs": from_timm("mobilevit_xxs", 256),
    "vit_tiny": from_timm("vit_tiny_patch16_224", 224),
    "swin_tiny": from_torchvision("swin_t"),
    "bert": bert,
    "whisper": whisper,
    "conformer": conformer,
}

# For microcontrollers and DSPs. The count of permutes does not depend on an image's size.
SMALL = {
    "ds_cnn": from_examples("mlperf_tiny.ds_cnn", "DSCNNKWS", (1, 1, 49, 10)),
    "resnet8": from_examples("mlperf_tiny.resnet8", "ResNet8", (1, 3, 32, 32)),
    "mobilenet_v1": from_examples("mlperf_tiny.mobilenet_v1_025", "MobileNetV1025", (1, 3, 96, 96)),
    "silero_vad": from_examples(
        "silero_vad.export_silero_vad", "SileroVAD16k", (1, 576), (2, 1, 128)
    ),
    "resnet18": from_torchvision("resnet18", 64),
    "squeezenet": from_torchvision("squeezenet1_1", 63),
    "mobilenet_v2": from_torchvision("mobilenet_v2", 64),
    "mobilenet_v3_small": from_torchvision("mobilenet_v3_small", 64),
    "mnasnet": from_torchvision("mnasnet0_5", 64),
    "regnet_x": from_torchvision("regnet_x_400mf", 64),
    "shufflenet_v2": from_torchvision("shufflenet_v2_x0_5", 64),
    "convnext_atto": from_timm("convnext_atto", 64),
    "bert": bert,
    "whisper": whisper,
    "conformer": conformer,
}


def build(make: Callable[[], Example]) -> Example:
    """Makes a model in which every layer shows in the output.

    As initialised, biases are zero, layer scales are 1e-6 and batch statistics are unset, so that
    the signal dies out and a misplaced axis could pass the check by value.
    """
    torch.manual_seed(0)
    model, inputs = make()
    with torch.no_grad():
        for parameter in model.parameters():
            if parameter.min() == parameter.max():
                parameter.add_(torch.randn_like(parameter), alpha=0.1)
        model.eval()
        norms = [m for m in model.modules() if isinstance(m, nn.BatchNorm1d | nn.BatchNorm2d)]
        for norm in norms:
            norm.momentum = 1.0
            norm.train()
        if norms:
            model(*inputs)
    return model.eval(), inputs
