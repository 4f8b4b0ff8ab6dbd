import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import regex

from catvec_jax.errors import CatvecError
from catvec_jax.files.cache import cache_dir
from catvec_jax.text.japanese import nagisa_files, nagisa_network, segment_cache, segmenting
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


def test_our_batches_find_the_words_that_nagisa_itself_does_and_never_import_it():
    catalogue = (Path(__file__).parents[2] / "examples" / "catalogue.csv").read_text("utf-8")
    runs = regex.findall(r"[\p{Han}\p{Hiragana}\p{Katakana}ー]+", catalogue)
    letters = [*"".join(runs), *"ゕヴヺ々〆㐀龦𠮷"]  # the last lie at the edges of nagisa's kinds
    rng = np.random.default_rng(0)
    runs += ["".join(rng.choice(letters, size)) for size in rng.integers(1, 200, 100)]
    assert len(runs) > 150
    script = """if True:
        import json, logging, sys
        from catvec_jax.text.japanese.nagisa_network import word_lengths
        runs, path = json.load(sys.stdin), list(sys.path)
        ours = word_lengths(runs)
        assert "nagisa" not in sys.modules and sys.path == path and not logging.root.handlers
        import nagisa
        assert ours == [list(map(len, nagisa.wakati(run))) for run in runs]
    """
    subprocess.run([sys.executable, "-c", script], input=json.dumps(runs).encode(), check=True)


def test_a_worker_of_the_users_own_pool_gets_its_answer():
    script = f"""if True:
        import multiprocessing
        from catvec_jax.text.japanese import segmenting
        call = [{RUN!a}] * 1000, "nagisa"
        segmenting.segment(*call)
        with multiprocessing.get_context("fork").Pool(1) as pool:
            assert pool.apply(segmenting.segment, call) == [{WORDS!a}] * 1000
            pool.close()
            pool.join()
        assert segmenting.segment(*call) == [{WORDS!a}] * 1000
    """
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=120)
    assert (run.returncode, run.stderr) == (0, b"")


def test_a_damaged_copy_of_the_network_is_made_again(cache):
    nagisa_files._load.cache_clear()
    nagisa_files.arrays()
    (kept,) = cache.parent.glob("nagisa-*")
    whole = kept.read_bytes()
    kept.write_bytes(whole[:-9])
    nagisa_files._load.cache_clear()
    assert segment([RUN], "nagisa") == [WORDS]
    assert kept.read_bytes() == whole


def test_a_large_call_is_remembered_without_its_text(cache, monkeypatch):
    monkeypatch.setattr(segmenting, "_WORTH_CACHING", 1)
    assert segment([RUN], "nagisa") == [WORDS]
    monkeypatch.setattr(nagisa_network, "word_lengths", None)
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
