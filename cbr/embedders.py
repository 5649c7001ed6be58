"""Text embedders: a local one by default, or a Google model."""

import os
import zlib
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, Protocol

from cbr.text import words

_TIMEOUT_MS = 10_000


class Unavailable(Exception):
    """The service returned no vectors. The message never quotes the response, which might echo a key."""


class Embedder(Protocol):
    # Stored with each vector. Vectors of different names are never compared.
    name: str
    size: int

    def embed(self, texts: Sequence[str]) -> list[list[float]]:
        """A vector of `size` numbers for each of up to 100 texts. Raises Unavailable."""


class Local:
    """Signed feature hashing of unigrams and bigrams."""

    name = "local"
    size = 256

    def embed(self, texts: Sequence[str]) -> list[list[float]]:
        vectors = []
        for text in texts:
            vector, stems = [0.0] * self.size, words(text)
            for terms, weight in ((set(stems), 1.0), (set(map(" ".join, pairwise(stems))), 0.5)):
                for term in terms:
                    code = zlib.crc32(term.encode(errors="replace"))
                    vector[code % self.size] += weight if code >> 31 else -weight
            vectors.append(vector)
        return vectors


class Google:
    size = 768
    # About the 2,048 tokens that the service takes.
    _LONGEST = 6000

    def __init__(self, name: str) -> None:
        self.name = name
        self._client: Any = None

    def embed(self, texts: Sequence[str]) -> list[list[float]]:
        key = os.environ.get("GEMINI_API_KEY") or os.environ.get("GOOGLE_API_KEY")
        if not key:
            raise Unavailable("GEMINI_API_KEY is not set")
        try:
            return self._request(key, texts)
        # Timeouts and dropped connections escape from the SDK as its transport's own exceptions.
        except Exception as error:
            code = getattr(error, "code", None)
            raise Unavailable(f"HTTP {code}" if isinstance(code, int) else type(error).__name__) from None

    def _request(self, key: str, texts: Sequence[str]) -> list[list[float]]:
        from google import genai
        from google.genai import types

        if self._client is None:
            options = types.HttpOptions(api_version="v1beta", timeout=_TIMEOUT_MS)
            self._client = genai.Client(api_key=key, vertexai=False, http_options=options)
        answer = self._client.models.embed_content(
            model=self.name,
            # For some models the SDK merges a list of bare strings into one input.
            contents=[types.Content(parts=[types.Part(text=text[: self._LONGEST])]) for text in texts],
            config=types.EmbedContentConfig(task_type="SEMANTIC_SIMILARITY", output_dimensionality=self.size),
        )
        return [list(one.values) for one in answer.embeddings]


def named(name: str) -> Embedder:
    return Local() if name == Local.name else Google(name)
