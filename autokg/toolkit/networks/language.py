"""Text encoders, their tokenisation, and a head for spans."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from numpy import ndarray
from tokenizers import Tokenizer
from torch import Tensor, nn
from torch.nn import functional

from autokg.base.statefile import Json
from autokg.toolkit.networks import encoders

# What a token belongs to. Special tokens belong to neither text.
PADDING, SPECIAL, FIRST, SECOND = range(4)


def tokeniser(folder: Path) -> str:
    """As JSON, which every version of the library reads alike."""
    if (ready := folder / "tokenizer.json").exists():
        return ready.read_text(encoding="utf-8")
    return transformers.AutoTokenizer.from_pretrained(folder).backend_tokenizer.to_str()


@dataclass
class Window:
    """A text's tokens, or as many of them as the encoder takes at once."""

    row: int
    # A row each for the tokens' ids, their type ids, and what they belong to.
    tokens: ndarray
    # Each token's first character, and the one after its last.
    offsets: ndarray | None = None


def windows(blueprint: Json, texts: list[Any], most: int, *, slides: bool = False) -> list[Window]:
    """`texts` are strings or pairs. With `slides`, a long last text gets overlapping windows, and offsets."""
    # It would take every core.
    os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")
    splitter, config = Tokenizer.from_str(blueprint["tokeniser"]), blueprint["config"]
    # RoBERTa's positions start at 2.
    most = min(most, config.get("max_position_embeddings", 512) // 4 * 4)
    splitter.no_padding()
    splitter.no_truncation()
    found = []
    for row, text in enumerate(texts):
        whole = splitter.encode(text) if isinstance(text, str) else splitter.encode(*text)
        parts = [SPECIAL if one is None else FIRST + one for one in whole.sequence_ids]
        tokens = np.array([whole.ids, whole.type_ids, parts], "int32")
        offsets = np.array(whole.offsets, "int32").reshape(-1, 2) if slides else None
        for kept in _cuts(tokens[2], FIRST if isinstance(text, str) else SECOND, most)[: None if slides else 1]:
            found.append(Window(row, tokens[:, kept], None if offsets is None else offsets[kept]))
    return found


def padded(rows: list[ndarray]) -> ndarray:
    """Pads the last axis with zeros."""
    batch = np.zeros((len(rows), *rows[0].shape[:-1], max(1, *(row.shape[-1] for row in rows))), rows[0].dtype)
    for into, row in zip(batch, rows, strict=True):
        into[..., : row.shape[-1]] = row
    return batch


class TextEncoder(nn.Module):
    """Its features are the tokens' mean or, for a pair, each text's mean with their product and distance."""

    def __init__(self, blueprint: Json, folder: Path | None, is_pair: bool = False) -> None:
        super().__init__()
        self.model, self._is_pair = encoders.built(blueprint["config"], folder), is_pair
        config = self.model.config
        self.hidden, self._has_types = config.hidden_size, getattr(config, "type_vocab_size", 0) > 1
        self.width, self.rate = self.hidden * (4 if is_pair else 1), min(1e-3, 1.5e-4 * (384 / self.hidden) ** 2)
        # Most of a small model's parameters, of which a step would use few and update all.
        self.model.get_input_embeddings().requires_grad_(False)
        self.eval()

    def states(self, tokens: Tensor, **options: bool) -> Any:
        ids, types, parts = tokens.long().unbind(dim=1)
        ids = ids.masked_fill(parts == PADDING, self.model.config.pad_token_id or 0)
        typed = {"token_type_ids": types} if self._has_types else {}
        return self.model(input_ids=ids, attention_mask=(parts != PADDING).long(), **typed, **options)

    def forward(self, tokens: Tensor) -> Tensor:
        last, parts = self.states(tokens).last_hidden_state, tokens[:, 2]
        if not self._is_pair:
            return _mean(last, parts != PADDING)
        first, second = _mean(last, parts == FIRST), _mean(last, parts == SECOND)
        return torch.cat([first, second, first * second, (first - second).abs()], dim=1)

    def views(self, tokens: Tensor) -> list[list[Tensor]]:
        return [[tokens]]

    def embedded(self, tokens: Tensor, layers: int, pooling: Json, is_normalised: bool) -> Tensor:
        """The means of evenly spaced layers. The last one is pooled as the model was trained to be."""
        output, is_token = self.states(tokens, output_hidden_states=layers > 1), tokens[:, 2] != PADDING
        earlier = output.hidden_states[:-1] if layers > 1 else ()
        taken = np.unique(np.linspace(len(earlier), 0, layers, endpoint=False)[1:].round().clip(0, len(earlier) - 1))
        is_first = pooling.get("pooling_mode_cls_token") or pooling.get("pooling_mode") == "cls"
        last = output.last_hidden_state[:, 0] if is_first else _mean(output.last_hidden_state, is_token)
        last = functional.normalize(last) if is_normalised else last
        return torch.stack([*(_mean(earlier[int(at)], is_token) for at in taken), last], dim=1)


class SpanNetwork(nn.Module):
    """Gives each token's probability of lying in a span. Where a text has one span at most, half of that comes from
    the distributions of its two ends, in which the window's first token stands for no span.
    """

    def __init__(self, encoder: TextEncoder, part: int, is_single: bool) -> None:
        super().__init__()
        self.encoder, self._part, self._is_single = encoder, part, is_single
        self.head = nn.Linear(encoder.hidden, 3)
        nn.init.normal_(self.head.weight, std=0.01)

    def forward(self, tokens: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        # The added place is the ends' "no span", scored by the window's first token.
        logits = self.head(self.encoder.states(tokens).last_hidden_state).float()
        is_text = tokens[:, 2] == self._part
        ends = torch.cat([logits[:, :, :2].masked_fill(~is_text[:, :, None], -1e4), logits[:, :1, :2]], dim=1)
        return ends.log_softmax(dim=1), logits[:, :, 2], is_text

    def losses(self, inputs: list[Tensor], labels: Tensor) -> Tensor:
        ends, inside, is_text = self(inputs[0])
        each = functional.binary_cross_entropy_with_logits(inside, labels, reduction="none")
        loss = (each * is_text).sum(dim=1) / is_text.sum(dim=1).clamp(min=1)
        if not self._is_single:
            return loss
        width, has_span = labels.shape[1], labels.amax(dim=1) > 0
        places = torch.stack([labels.argmax(dim=1), width - 1 - labels.flip(1).argmax(dim=1)], dim=1)
        return 2 * loss - ends.gather(1, places.masked_fill(~has_span[:, None], width)[:, None]).mean(dim=(1, 2))

    def predict(self, inputs: list[Tensor]) -> Tensor:
        ends, inside, is_text = self(inputs[0])
        if not self._is_single:
            return inside.sigmoid() * is_text
        first, last = ends[:, :-1].exp().unbind(dim=2)
        opened, unclosed = first.cumsum(dim=1), last.flip(1).cumsum(dim=1).flip(1)
        total = (first * unclosed).sum(dim=1) + ends[:, -1].sum(dim=1).exp()
        between = (opened * unclosed / total[:, None].clamp(min=1e-12)).clamp(max=1)
        return (between + inside.sigmoid()) / 2 * is_text


def _cuts(parts: ndarray, sliding: int, most: int) -> list[ndarray | slice]:
    """The tokens of each window. The other text of a pair keeps half of the room, or what the sliding one leaves."""
    if len(parts) <= most:
        return [slice(None)]
    special, own = (np.flatnonzero(parts == part) for part in (SPECIAL, sliding))
    room = most - len(special)
    other = np.flatnonzero((parts != SPECIAL) & (parts != sliding))[: max(room // 2, room - len(own))]
    width = max(1, room - len(other))
    starts = range(0, max(1, len(own) - width // 4), width - width // 4)
    return [np.sort(np.r_[special, other, own[start : start + width]]) for start in starts]


def _mean(states: Tensor, is_taken: Tensor) -> Tensor:
    return (states * is_taken[:, :, None]).sum(dim=1) / is_taken.sum(dim=1, keepdim=True).clamp(min=1)
