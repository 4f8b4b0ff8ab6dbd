import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from catvec_jax.cache import cache_dir
from catvec_jax.data import japanese, nagisa_pool, segment_cache
from catvec_jax.data.japanese import segment
from catvec_jax.errors import CatvecError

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
    monkeypatch.setattr(nagisa_pool, "CORES", 2)
    monkeypatch.setattr(nagisa_pool, "_SHARE", 10)
    monkeypatch.setattr(nagisa_pool, "_REQUEST", 30)
    assert segment(runs, "nagisa") == alone
    assert psutil.Process().children() == before


def test_nagisa_and_the_user_do_not_disturb_each_other(tmp_path):
    for name in ("tagger", "model", "train"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('imported')")
    script = f"""if True:
        import logging, os, sys
        from catvec_jax.data import japanese, nagisa_pool
        path = list(sys.path)
        assert japanese.segment([{RUN!a}], "nagisa") == [{WORDS!a}]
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


def test_a_large_call_is_remembered_without_its_text(cache, monkeypatch):
    monkeypatch.setattr(japanese, "_WORTH_CACHING", 1)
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
    japanese._mecab_tagger.cache_clear()
    monkeypatch.setitem(sys.modules, "fugashi", None)
    with pytest.raises(CatvecError, match=r"pip install \"\.\[mecab\]\""):
        segment([RUN], "mecab")
