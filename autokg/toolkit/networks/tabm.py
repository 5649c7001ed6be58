"""TabM (Gorishniy and others, 2025): an ensemble of MLPs that share their matrices, trained as one network."""

import copy

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor, nn

from autokg.toolkit.networks import devices, heads

_PREDICTED_AT_ONCE = 1024


class _Layer(nn.Module):
    """BatchEnsemble: each member scales the inputs and outputs of one matrix, and has its own bias."""

    def __init__(self, before: int, after: int, members: int, *, is_first: bool) -> None:
        super().__init__()
        self.shared = nn.Linear(before, after)
        # The members differ only by these signs at first.
        signs = 2.0 * torch.randint(2, (members, before)) - 1
        self.before = nn.Parameter(signs if is_first else signs.abs())
        self.after, self.bias = nn.Parameter(torch.ones(members, after)), nn.Parameter(torch.zeros(members, after))

    def forward(self, x: Tensor) -> Tensor:
        return torch.addcmul(self.bias, self.shared(x * self.before), self.after).relu()


class Members(nn.Module):
    def __init__(self, inputs: int, layers: tuple[int, ...], members: int, dropout: float, outputs: int) -> None:
        super().__init__()
        sizes = enumerate(zip((inputs, *layers), layers, strict=False))
        blocks = [(_Layer(*size, members, is_first=not at), nn.Dropout(dropout)) for at, size in sizes]
        self.body = nn.Sequential(*(part for block in blocks for part in block))
        self.heads = nn.Parameter((2 * torch.rand(members, layers[-1], outputs) - 1) / layers[-1] ** 0.5)
        self.bias = nn.Parameter(torch.zeros(members, outputs))

    def forward(self, x: Tensor) -> Tensor:
        """As (rows, members, outputs)."""
        return torch.einsum("rmi,mio->rmo", self.body(x[:, None]), self.heads) + self.bias


class Network(nn.Module):
    """`best` holds the weights of the best epoch so far, so that a checkpoint has them too."""

    def __init__(self, kind: str, members: Members) -> None:
        super().__init__()
        self.kind, self.live = kind, members
        self.best = copy.deepcopy(self.live).requires_grad_(False)
        # The best holdout loss, and the epochs since.
        self.register_buffer("record", torch.tensor([np.inf, 0.0]))

    def losses(self, x: Tensor, labels: Tensor) -> Tensor:
        output = self.live(x)
        repeated = labels.repeat_interleave(output.shape[1], dim=0)
        return heads.row_losses(self.kind, output.flatten(0, 1), repeated).view(len(x), -1).mean(dim=1)

    def note_epoch(self, loss: float) -> int:
        """Returns the epochs since the best."""
        self.record[1] += 1
        if loss < self.record[0]:
            self.best.load_state_dict(self.live.state_dict())
            self.record[0], self.record[1] = loss, 0
        return int(self.record[1])

    def predict(self, members: nn.Module, x: ndarray) -> ndarray:
        def batch(places: ndarray) -> Tensor:
            return heads.activated(self.kind, members(*devices.tensors((x[places],), devices.of(self)))).mean(dim=1)

        members.eval()
        return np.array([row for _, row in devices.inferred(batch, np.arange(len(x)), _PREDICTED_AT_ONCE)])
