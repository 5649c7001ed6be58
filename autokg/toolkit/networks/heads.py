"""The network for a row's classes, tags or values: an encoder's pooled features under a linear head."""

import torch
from torch import Tensor, nn
from torch.nn import functional


def row_losses(kind: str, output: Tensor, labels: Tensor) -> Tensor:
    """`kind` is that of `Targets`."""
    output = output.float()
    if kind == "classes":
        return functional.cross_entropy(output, labels, reduction="none")
    if kind == "tags":
        return functional.binary_cross_entropy_with_logits(output, labels, reduction="none").sum(dim=1)
    return ((output - labels).abs() if kind == "absolute" else (output - labels).square()).mean(dim=1)


def activated(kind: str, output: Tensor) -> Tensor:
    return output.softmax(dim=-1) if kind == "classes" else output.sigmoid() if kind == "tags" else output


class RowNetwork(nn.Module):
    """The encoder has a `width`, a `rate` that suits it, and `views`: the test-time augmentations of its inputs."""

    def __init__(self, encoder: nn.Module, kind: str, bias: list[float]) -> None:
        super().__init__()
        self.encoder, self.kind = encoder, kind
        self.head = nn.Linear(encoder.width, len(bias))
        # A head that starts at the prior sends no noise into the pretrained layers.
        nn.init.normal_(self.head.weight, std=0.01 / encoder.width**0.5)
        self.head.bias.data = torch.tensor(bias, dtype=torch.float32)

    def losses(self, inputs: list[Tensor], labels: Tensor) -> Tensor:
        return row_losses(self.kind, self.head(self.encoder(*inputs)), labels)

    def predict(self, inputs: list[Tensor]) -> Tensor:
        each = [activated(self.kind, self.head(self.encoder(*view))) for view in self.encoder.views(*inputs)]
        return torch.stack(each).mean(dim=0)
