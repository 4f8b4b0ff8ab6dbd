import importlib.util
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import psutil
import pytest

from catvec_jax.errors import CatvecError
from catvec_jax.files.cache import cache_dir
from catvec_jax.text.japanese import nagisa_pool, segment_cache, segmenting
from catvec_jax.text.japanese.segmenting import segment

RUN, WORDS = "鉄のフライパンを買う", ["鉄", "の", "フライパン", "を", "買う"]


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CATVEC_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache" / "japanese-1.sqlite"


@pytest.mark.parametrize("engine", ["nagisa", "mecab"])
def test_runs_are_split_into_their_words(engine):
    assert segment([RUN, "", "鍋"], engine) == [WORDS, [], ["鍋"]]
    assert segment([], engine) == []


@pytest.mark.parametrize("engine", ["nagisa", "mecab"])
def test_a_long_run_has_no_seams(engine):
    assert segment(["今日は天気がとても良いです" * 250], engine) == [
        ["今日", "は", "天気", "が", "とても", "良い", "です"] * 250
    ]
    assert "".join(segment(["ア" * 2001], engine)[0]) == "ア" * 2001


def test_threads_get_their_own_answers():
    runs = [RUN * n for n in range(1, 9)]
    with ThreadPoolExecutor(4) as threads:
        answers = list(threads.map(lambda run: segment([run], "nagisa")[0], runs))
    assert answers == segment(runs, "nagisa")


def test_much_text_is_shared_among_workers_that_then_end(monkeypatch):
    runs = [RUN * n for n in range(1, 9)]
    alone = segment(runs, "nagisa")
    before = psutil.Process().children()
    monkeypatch.setattr(nagisa_pool, "cores", lambda: 2)
    monkeypatch.setattr(nagisa_pool, "_SHARE", 10)
    monkeypatch.setattr(nagisa_pool, "_REQUEST", 30)
    assert segment(runs, "nagisa") == alone
    assert psutil.Process().children() == before


def test_nagisa_and_the_user_do_not_disturb_each_other(tmp_path):
    for name in ("tagger", "model", "train", "prepro", "six"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('imported')")
    script = f"""if True:
        import logging, os, sys
        from catvec_jax.text.japanese import nagisa_pool, segmenting
        path = list(sys.path)
        assert segmenting.segment([{RUN!a}], "nagisa") == [{WORDS!a}]
        assert "nagisa" not in sys.modules and sys.path == path and not logging.root.handlers
        print(nagisa_pool._kept.process.pid, flush=True)
        sys.stdin.read()
        os._exit(0)
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path, **pipes) as parent:
        worker = psutil.Process(int(parent.stdout.readline()))
    try:
        worker.wait(2)
    except psutil.TimeoutExpired:
        assert worker.status() == psutil.STATUS_ZOMBIE


def test_a_worker_of_the_users_own_pool_gets_its_answer_and_leaves_the_parents_alone():
    script = f"""if True:
        import multiprocessing
        from catvec_jax.text.japanese import nagisa_pool, segmenting
        call = [{RUN!a}], "nagisa"
        segmenting.segment(*call)
        kept = nagisa_pool._kept.process
        with multiprocessing.get_context("fork").Pool(1) as pool:
            assert pool.apply(segmenting.segment, call) == [{WORDS!a}]
            pool.close()
            pool.join()
        assert segmenting.segment(*call) == [{WORDS!a}] and nagisa_pool._kept.process is kept
    """
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=120)
    assert (run.returncode, run.stderr) == (0, b"")


def install(folder, monkeypatch):
    """A worker that finds nagisa in `folder`, before any in its own site-packages."""
    python = folder / "python"
    python.write_text(f'#!/bin/sh\nexec "{sys.executable}" -S "$@"\n')
    python.chmod(0o700)
    monkeypatch.setattr(sys, "executable", str(python))
    spec = importlib.util.spec_from_file_location("nagisa", folder / "nagisa" / "__init__.py")
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: spec)
    return closing(nagisa_pool._Worker())


def test_nagisa_loads_from_a_folder_with_a_japanese_name(tmp_path, monkeypatch):
    folder = tmp_path / "ユーザー é"
    folder.mkdir()
    (folder / "nagisa").symlink_to(Path(importlib.util.find_spec("nagisa").origin).parent)
    monkeypatch.setenv("LC_ALL", "C")
    with install(folder, monkeypatch) as worker:
        assert worker.ask([RUN]) == [list(map(len, WORDS))]


def test_a_worker_that_dies_is_explained_and_replaced(tmp_path, monkeypatch):
    (tmp_path / "nagisa.py").write_text(
        "import os\ndef wakati(run): return [run] if run else os.kill(os.getpid(), 9)"
    )
    with install(tmp_path, monkeypatch) as worker:
        with pytest.raises(CatvecError, match=r"nagisa stopped .*it was killed.* memory"):
            worker.ask([""])
        assert worker.ask([RUN]) == [[len(RUN)]]


def test_a_large_call_is_remembered_without_its_text(cache, monkeypatch):
    monkeypatch.setattr(segmenting, "_WORTH_CACHING", 1)
    assert segment([RUN], "nagisa") == [WORDS]
    monkeypatch.setattr(nagisa_pool, "word_lengths", None)
    assert segment([RUN], "nagisa") == [WORDS]
    assert "フライパン".encode() not in cache.read_bytes()
    assert cache_dir().stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize("trouble", ["damaged", "unwritable", "full"])
def test_a_cache_in_trouble_only_costs_time(cache, monkeypatch, trouble):
    asked = []

    def split():
        return segment_cache.cached(lambda runs: asked.append(runs) or [[1, 2]], ["鍋です"], "v1")

    split()
    if trouble == "damaged":
        cache.write_bytes(b"not a database" * 100)
    elif trouble == "unwritable":
        monkeypatch.setenv("CATVEC_CACHE_DIR", str(cache / "under a file"))
    else:
        monkeypatch.setattr(segment_cache, "MAX_BYTES", 10)
    assert split() == [[1, 2]]
    assert len(asked) == 2


def test_a_missing_engine_says_how_to_install_it(monkeypatch):
    segmenting._mecab_tagger.cache_clear()
    monkeypatch.setitem(sys.modules, "fugashi", None)
    with pytest.raises(CatvecError, match=r"pip install \"\.\[mecab\]\""):
        segment([RUN], "mecab")
