"""Audio encoders, Whisper's or a wav2vec 2.0, and their augmentation. Clips come as samples at 16 kHz."""

from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers.audio_utils import mel_filter_bank

from autokg.base.statefile import Json
from autokg.toolkit.media import HERTZ
from autokg.toolkit.networks import encoders

# Whisper's frames, and the samples of one of its positions.
_WINDOW, _HOP, _POSITION = 400, 160, 320
_SHIFT, _SPEED, _GAIN, _NOISE = 0.1, 0.15, 1.0, 0.02
_SEGMENTS = 3


class AudioEncoder(nn.Module):
    def __init__(self, blueprint: Json, folder: Path | None, samples: int) -> None:
        super().__init__()
        self.model = model = encoders.built(blueprint["config"], folder)
        self.width, self.rate = 2 * model.config.hidden_size, min(1e-3, 2e-4 * (384 / model.config.hidden_size) ** 2)
        self._is_whisper = model.config.model_type == "whisper"
        if self._is_whisper:
            # It was trained on 30 seconds, and would spend most of its time on the padding of a short clip.
            positions = model.config.max_source_positions = min(samples // _POSITION, model.config.max_source_positions)
            model.embed_positions = nn.Embedding.from_pretrained(model.embed_positions.weight[:positions].clone())
            bands = mel_filter_bank(_WINDOW // 2 + 1, model.num_mel_bins, 0, HERTZ / 2, HERTZ, "slaney", "slaney")
            self.register_buffer("bands", torch.tensor(bands.T, dtype=torch.float32), persistent=False)
        elif hasattr(model, "feature_extractor"):
            model.feature_extractor._freeze_parameters()
        self.eval()

    def forward(self, clips: Tensor) -> Tensor:
        last = self.model(self._inputs(_augmented(clips) if self.training else clips)).last_hidden_state
        return functional.layer_norm(torch.cat([last.mean(dim=1), last.amax(dim=1)], dim=1), [self.width])

    def views(self, clips: Tensor) -> list[list[Tensor]]:
        return [[clips], [clips.roll(round(_SHIFT / 2 * clips.shape[1]), dims=1)]]

    def embedded(self, clips: Tensor) -> Tensor:
        """The mean over time of some layers, and the last one's maximum and course."""
        output = self.model(self._inputs(clips), output_hidden_states=True)
        earlier, last = output.hidden_states[1:-1], output.last_hidden_state
        course = functional.adaptive_avg_pool1d(last.transpose(1, 2).cpu(), _SEGMENTS).flatten(1).to(last.device)
        means = [one.mean(dim=1) for one in earlier[:: -max(1, len(earlier) // 3)]]
        return torch.cat([*means, last.amax(dim=1), course], dim=1)

    def _inputs(self, clips: Tensor) -> Tensor:
        if not self._is_whisper:
            return functional.layer_norm(clips, clips.shape[1:])
        with torch.autocast(clips.device.type, enabled=False):
            window = torch.hann_window(_WINDOW, device=clips.device)
            power = torch.stft(clips, _WINDOW, _HOP, window=window, return_complex=True).abs().square()
            logs = (self.bands @ power[:, :, : 2 * self.model.config.max_source_positions]).clamp(min=1e-10).log10()
        return (torch.maximum(logs, logs.amax(dim=(1, 2), keepdim=True) - 8) + 4) / 4


def _augmented(clips: Tensor) -> Tensor:
    """A random shift, speed, gain and level of noise for each clip."""
    count, length = clips.shape
    shift, speed, gain, noise = (2 * torch.rand(4, count, 1) - 1).to(clips.device)
    places = (torch.arange(length, device=clips.device) - length / 2) * (1 + _SPEED * speed)
    places = (places + length * (0.5 + _SHIFT * shift)).clamp(0, length - 2)
    clips = torch.lerp(clips.gather(1, places.long()), clips.gather(1, places.long() + 1), places.frac())
    hiss = torch.randn(count, length).to(clips.device) * clips.std(dim=1, keepdim=True)
    return (clips + _NOISE * noise.clamp(min=0) * hiss) * (_GAIN * gain).exp()
