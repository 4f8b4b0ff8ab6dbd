"""`catvec serve`, as its own process on the loopback address."""

import asyncio
import http.client
import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import numpy as np
import pytest
from planted_data import label, planted

import catvec_jax
from catvec_jax.adapters.server import gate
from catvec_jax.adapters.server.batching import Batcher

TEXTS, LABELS = planted(40, seed=1)


@contextmanager
def serving(folder, **environment):
    """Gives a function from a path and a body to a status and an answer."""
    command = sys.executable, "-m", "catvec_jax", "serve", folder, "--port", "0"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, env=os.environ | environment, **pipes) as process:

        def ask(path, body=None, raw=None, **headers):
            with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
                data = raw if body is None else json.dumps(body)
                headers = {"Content-Type": "application/json"} | headers
                connection.request("GET" if data is None else "POST", path, data, headers)
                response = connection.getresponse()
                return response.status, json.load(response)

        try:
            port = int(process.stdout.readline().partition("http://127.0.0.1:")[2])
            yield ask
        finally:
            process.terminate()
            ask.log = process.communicate(timeout=60)[0]
    assert "Traceback" not in ask.log


@pytest.fixture(scope="module")
def ask(model, tmp_path_factory):
    model.save(folder := tmp_path_factory.mktemp("served"))
    with serving(folder) as ask:
        yield ask
    assert ask.log == ""


def test_answers_are_the_librarys(ask, model):
    rows = [TEXTS[0], {"Text": TEXTS[1], "other": [{}]}, "", None, "\ud800"]
    texts = [*TEXTS[:2], "", "", ""]
    answers = ask("/predict", {"rows": rows, "top": 2, "explain": True})[1]["predictions"]
    for answer, own in zip(answers, model.predict(texts, top=2, explain=True), strict=True):
        assert (answer["category"], answer["neighbours"]) == (own.category, own.neighbours)
        assert answer["confidence"] == pytest.approx(own.confidence)
        assert [one["category"] for one in answer["top"]] == [name for name, _ in own.top]
    vectors = ask("/embed", {"rows": rows})[1]["vectors"]
    np.testing.assert_allclose(vectors, model.embed(texts), atol=1e-6)
    near = ask("/similar", {"rows": rows, "top": 3})[1]["similar"]
    assert [one["id"] for one in near[0]] == [
        one.id for one in model.neighbours(TEXTS[0], top=3)[0]
    ]
    assert ask("/predict", {"rows": []}) == (200, {"predictions": []})
    filled = {"rows": [{"text": TEXTS[0], "category": label(5)}], "fill": True, "precision": 0.9}
    assert ask("/predict", filled)[1]["predictions"][0]["disputed"] == label(0)


def test_openapi_states_the_routes_and_limits(ask):
    described = ask("/openapi.json")[1]
    assert described["paths"].keys() == {"/predict", "/embed", "/similar", "/health"}
    assert "1,000 rows and 2,000,000 bytes" in described["info"]["description"]
    assert ask("/docs")[0] == 404


@pytest.mark.parametrize(
    ("request_", "status", "said"),
    [
        ({"body": {"rows": ["a"] * 1001}}, 422, "at most 1000"),
        ({"body": {"rows": ["a"], "top": 101}}, 422, "top"),
        ({"body": {"rows": ["a"], "precison": 0.9}}, 422, "precison"),
        ({"body": {"rows": "/etc/hostname"}}, 422, "valid list"),
        ({"body": {"rows": ["a", {"title": "b"}]}}, 422, "Row 2 has no 'text'"),
        ({"body": {"rows": [{"text": {"a": "secret"}}]}}, 422, "row 1"),
        ({"raw": '{"rows": ['}, 422, "JSON"),
        ({"raw": "[" * 100_000}, 400, "parsing"),
        ({"raw": "", "Content-Length": "2000001"}, 413, "2,000,000 bytes"),
        ({"raw": "rows=a", "Content-Type": "text/plain"}, 415, "application/json"),
        ({"body": {"rows": ["a"]}, "Host": "shop.example"}, 403, "localhost"),
    ],
)
def test_bad_requests_get_a_reason(ask, request_, status, said):
    got, answer = ask("/predict", **request_)
    assert got == status
    assert said in answer["detail"]


def test_a_token_is_needed_off_loopback_and_then_checked(catvec, saved, monkeypatch):
    monkeypatch.delenv("CATVEC_TOKEN", raising=False)
    assert "needs a token" in catvec("serve", saved, "--host", "0.0.0.0", fails=True)
    assert "no space" in catvec("serve", saved, "--token", "", fails=True)
    with serving(saved, CATVEC_TOKEN="sesame") as ask:
        sent = {}, {"Authorization": "Bearer sesamé"}, {"Authorization": "Bearer sesame"}
        assert [ask("/predict", {"rows": ["a"]}, **one)[0] for one in sent] == [401, 401, 200]
        assert (ask("/openapi.json")[0], ask("/health")[0]) == (401, 200)


def test_a_new_model_is_taken_up_and_a_broken_one_is_not(saved, model):
    def client(until):
        deadline, seen = time.monotonic() + 60, [None]
        while seen[-1] != until and time.monotonic() < deadline:
            status, answer = ask("/predict", {"rows": TEXTS[:1]})
            assert status == 200
            seen.append(answer["predictions"][0]["category"])
        return set(seen[1:])

    renamed = model.update(rename={label(0): "new"}).shrink()
    with serving(saved) as ask, ThreadPoolExecutor(4) as pool:
        before = ask("/health")[1]["model"]
        manifest = (saved / "model.json").read_text()
        (saved / "model.json").write_text(manifest.replace('"crc32": ', '"crc32": 1'))
        clients = [pool.submit(client, "new") for _ in range(4)]
        time.sleep(2.5)
        assert ask("/health")[1]["model"] == before
        (saved / "model.json").write_text(manifest)
        renamed.save(saved)
        assert [one.result() for one in clients] == [{label(0), "new"}] * 4
        assert ask("/health")[1]["model"] != before
        assert "was shrunk, so `embed`" in ask("/embed", {"rows": ["a"]})[1]["detail"]
    assert ask.log.count("The model before still answers") == 1
    assert TEXTS[0] not in ask.log


def test_a_rows_answer_does_not_depend_on_its_request(tmp_path):
    texts, labels = planted()
    rows = [
        {"title": t, "body": t[::-1], "category": c} for t, c in zip(texts, labels, strict=True)
    ]
    model = catvec_jax.train(rows, text=["title", "body"], model="classifier", validation=0)
    model.save(tmp_path)
    with serving(tmp_path) as ask:
        alone = ask("/predict", {"rows": [TEXTS[0]]})[1]["predictions"][0]
        among = ask("/predict", {"rows": [rows[1], {"title": TEXTS[0]}]})[1]["predictions"][1]
    assert alone["category"] == among["category"] == LABELS[0]
    assert alone["confidence"] == pytest.approx(among["confidence"])
    assert ask.log == ""


def in_a_loop(coroutine):
    """In a thread, since the browser tests leave a loop running in the main one."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(asyncio.run, coroutine).result()


def test_waiting_requests_share_a_batch_but_not_an_error():
    batches = []

    def work(rows):
        batches.append(rows)
        return [1 / row for row in rows]

    async def together():
        batcher, jobs = Batcher(), [("a", [1, 2]), ("b", [4]), ("a", [5]), ("b", [0]), ("a", [8])]
        asked = (batcher.ask(kind, work, rows, 0.4) for kind, rows in jobs)
        return await asyncio.gather(*asked, return_exceptions=True)

    *good, bad, last = in_a_loop(together())
    assert (good, type(bad), last) == ([[1, 0.5], [0.25], [0.2]], ZeroDivisionError, [0.125])
    assert batches == [[1, 2, 5], [4, 0], [4], [0], [8]]


def test_the_gate_bounds_a_stream_a_wait_and_a_crowd_and_logs_no_text(monkeypatch, caplog):
    scope = {"type": "http", "method": "PUT", "path": "/", "headers": []}

    async def app(scope, receive, send):
        raise KeyError((await receive())["body"])

    async def status(door, delay=0, **message):
        async def receive():
            await asyncio.sleep(delay)
            return message

        async def send(message):
            sent.append(message)

        sent = []
        await door(scope, receive, send)
        return sent[0]["status"]

    async def all_of_them():
        door = gate.Gate(app, None)
        return [
            await status(door, body=b"x" * 10**6, more_body=True),
            await status(door, body=b"private"),
            *await asyncio.gather(*(status(door, delay=5) for _ in range(3))),
        ]

    monkeypatch.setattr(gate, "MAX_SECONDS", 0.2)
    monkeypatch.setattr(gate, "MAX_WAITING", 2)
    assert in_a_loop(all_of_them()) == [413, 500, 408, 408, 503]
    assert "KeyError" in caplog.text
    assert "private" not in caplog.text
