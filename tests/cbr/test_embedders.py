"""The real google-genai SDK, against a stand-in on loopback."""

import json
import sqlite3
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

MODEL = "gemini-embedding-001"


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        items = json.loads(self.rfile.read(int(self.headers["content-length"])))["requests"]
        texts = [" ".join(part["text"] for part in item["content"]["parts"]) for item in items]
        self.server.calls.append((self.path, self.headers["x-goog-api-key"], texts))
        if self.server.fault == "drop":
            return
        # Not of length 1, like the service's shortened vectors. Only this embedder links woodland with Forest.
        size = items[0]["outputDimensionality"]
        vectors = [[1, 0] if "Forest" in text or "woodland" in text else [30, 40] for text in texts]
        body = {"embeddings": [{"values": vector + [0] * (size - 2)} for vector in vectors]}
        if self.server.fault == "short":
            body["embeddings"].pop()
        if self.server.fault == "refuse":
            body = {"error": {"code": 429, "message": "made-up-key is over its quota"}}
        self.send_response(429 if "error" in body else 200)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())


@pytest.fixture
def service(monkeypatch):
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.calls, server.fault = [], None
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("GOOGLE_GEMINI_BASE_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("GEMINI_API_KEY", "made-up-key")
        monkeypatch.setenv("GOOGLE_GENAI_USE_VERTEXAI", "1")
        yield server
        server.shutdown()


@pytest.fixture
def cases(bench):
    return [bench.retain(source=bench.source(model)).id for model in ("Forest", "Linear", "Kernel")]


def stored(bench):
    with closing(sqlite3.connect(bench.memory.root / "vectors.sqlite")) as database:
        return dict(database.execute("SELECT embedder, count(*) FROM vectors GROUP BY embedder"))


@pytest.mark.parametrize("model", [MODEL, "gemini-embedding-2"])
def test_vectors_are_batched_normalised_and_cached(bench, service, cases, monkeypatch, model):
    monkeypatch.setattr("cbr.vectors._BATCH", 2)
    for _ in range(2):
        assert bench.retrieved(query="woodland", cases=1, embedder=model) == cases[:1]
    assert [len(texts) for _, _, texts in service.calls] == [2, 1, 1]
    assert service.calls[0][:2] == (f"/v1beta/models/{model}:batchEmbedContents", "made-up-key")
    assert bench.warnings == []


def test_missing_vectors_are_made_and_orphans_dropped_for_every_embedder(bench, service, cases):
    bench.retrieved(embedder=MODEL)
    bench.retrieved()
    assert stored(bench) == {MODEL: 3, "local": 3}
    (bench.memory.root / "cases" / f"{cases[0]}.json").unlink()
    bench.retain(source=bench.source("NeuralNet"))
    bench.retrieved(embedder=MODEL)
    assert stored(bench) == {MODEL: 3, "local": 2}
    assert len(service.calls[-1][2]) == 1


@pytest.mark.parametrize("fault", ["refuse", "drop", "short"])
def test_an_outage_is_paid_for_once_and_the_service_is_tried_again_later(bench, service, cases, monkeypatch, fault):
    service.fault = fault
    for _ in range(3):
        assert bench.retrieved(query="linear model", cases=1, embedder=MODEL) == cases[1:2]
    assert len(service.calls) == len(bench.warnings) == 1
    assert MODEL in bench.warnings[0] and "made-up-key" not in bench.warnings[0]
    assert stored(bench) == {"local": 3}
    service.fault = None
    monkeypatch.setattr("cbr.vectors._OUTAGE_SECONDS", 0)
    assert bench.retrieved(query="woodland", cases=1, embedder=MODEL) == cases[:1]


def test_without_a_key_nothing_is_sent(bench, service, cases, monkeypatch):
    monkeypatch.delenv("GEMINI_API_KEY")
    assert len(bench.retrieved(embedder=MODEL)) == 2
    assert service.calls == [] and "GEMINI_API_KEY" in bench.warnings[0]
