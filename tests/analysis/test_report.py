"""The report, as a file and in a real browser."""

import json
import random
import re
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.preprocessing import normalize

import catvec_jax
from catvec_jax import CatvecError
from catvec_jax.analysis import AveragePooling, Usage, write_report
from catvec_jax.analysis.report.page import contents, render
from catvec_jax.analysis.usage.results import Ambiguity, Pair, Sense

MARKUP = '</script><!--<img src=x onerror="document.title=1"> $script &amp;'
TOPICS = {
    "台所 / なべ": "なべ",
    "台所 / 包丁": "ほうちょう",
    "Desk / Cables": "usb",
    MARKUP: "<b>bold</b>",
}
OPTIONS = {"model": "cv-dbow-neg", "dim": 16, "validation": 0, "epochs": 20}
SENSE = Sense(MARKUP, 50, [MARKUP])
USAGE = Usage(
    [Ambiguity("crane", 0.5, 0.4, 0.9, SENSE, SENSE)],
    [Pair("a", "b", 9, 0.3, 0.5, 1e-5), Pair("a", "c", 0, None, None, 0.0)],
    None, ["a", "b", "c"], [], 1000, 10,
)  # fmt: skip


def data_in(path):
    return json.loads(re.search('id="data">(.*?)</script>', path.read_text("utf-8"))[1])


@pytest.fixture(scope="module")
def rows():
    rng = random.Random(0)
    return [
        {"text": [word, *rng.choices(["new", "big", "red", "set"], k=3)], "category": category}
        for category, word in TOPICS.items()
        for _ in range(30)
    ]


@pytest.fixture(scope="module")
def model(rows):
    return catvec_jax.train(rows, level_separator=" / ", **OPTIONS)


@pytest.fixture(scope="module")
def report(model, rows, tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "report.html"
    misfiled = [rows[0] | {"category": MARKUP}] * 2
    write_report(model, path, rows + misfiled, usage=USAGE, title=MARKUP)
    return path


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("chromium is not on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser):
    """Opens a file. The test fails if the page logs anything or asks for another resource."""
    page, problems = browser.new_page(offline=True), []
    page.on("console", lambda message: problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(str(error)))
    page.on("request", lambda request: request.is_navigation_request() or problems.append(request))

    def visit(path):
        page.goto(path.as_uri())
        drawn(page)
        return page

    yield visit
    page.context.close()
    assert problems == []


def drawn(page):
    page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")


def picture(page):
    drawn(page)
    return page.evaluate("document.querySelector('canvas').toDataURL()")


def test_the_map_keywords_and_neighbours(model, report):
    atlas = data_in(report)["atlas"]
    assert dict(zip(atlas["names"], (w[0] for w in atlas["keywords"]), strict=True)) == TOPICS
    rows = model.members[0].tables["category"][model.categories.ids(atlas["names"])]
    vectors = normalize(rows.astype(float) - rows.astype(float).mean(0))
    assert atlas["neighbours"] == np.argsort(-vectors @ vectors.T)[:, 1:].tolist()
    spread = np.linalg.svd(vectors - vectors.mean(0), compute_uv=False)
    np.testing.assert_allclose(np.linalg.norm(atlas["places"], axis=0), spread[:2], atol=1e-3)
    kitchen = [p for p, name in zip(atlas["places"], atlas["names"], strict=True) if "台所" in name]
    centre = atlas["centres"][atlas["tops"].index("台所")]
    assert centre == pytest.approx(np.mean(kitchen, axis=0), abs=1e-3)


def test_a_model_with_no_category_rows_is_mapped_by_its_items(model):
    (member,) = model.members
    tables = {name: table for name, table in member.tables.items() if name != "category"}
    model = replace(model, members=[replace(member, tables=tables)])
    atlas = contents(model, "", None, None)["atlas"]
    for name, near in zip(atlas["names"], atlas["neighbours"], strict=True):
        assert [atlas["names"][i] for i in near] == [n for n, _ in model.similar(category=name)]


def test_a_models_words_can_be_pooled(model):
    pooled = AveragePooling.of(model).embed([["usb", "red"]])
    words = model.vectors("words")
    np.testing.assert_allclose(pooled, [(words["usb"] + words["red"]) / 2], atol=1e-6)


def test_the_command(catvec, model, rows, tmp_path):
    saved, data, page = tmp_path / "shop", tmp_path / "rows.jsonl", tmp_path / "page.html"
    model.save(saved)
    pd.DataFrame(rows).to_json(data, orient="records", lines=True)
    USAGE.save(tmp_path / "usage.json")
    catvec("report", saved, data, "-o", page, "--usage", tmp_path / "usage.json")
    shown = data_in(page)
    assert (shown["title"], shown["scores"]["rows"]) == ("shop", 120)
    assert shown["usage"]["ambiguous"][0]["word"] == "crane"
    with pytest.raises(CatvecError, match="also an input"):
        catvec("report", saved, data, "-o", data)
    with pytest.raises(CatvecError, match=r"End the name in \.html"):
        catvec("report", saved, "-o", saved / "model.json")


def test_users_text_stays_text(visit, report):
    page = visit(report)
    assert page.title() == page.inner_text("h1") == MARKUP
    assert page.locator("img").count() == 0
    assert page.locator("script").count() == 2
    for section in ("categories", "accuracy", "confusions", "ambiguous"):
        assert MARKUP in page.inner_text(f"#{section}")
    policy = page.get_attribute("meta[http-equiv]", "content")
    assert policy.startswith("default-src 'none'")
    assert "unsafe" not in policy


def test_every_section_is_drawn(visit, report, model):
    page = visit(report)
    assert page.locator("section").evaluate_all("all => all.map(one => one.id)") == [
        *("categories", "loss", "frequency", "accuracy", "confusions", "coverage"),
        *("ambiguous", "pairs", "network"),
    ]
    assert page.locator("#loss circle title").count() == len(model.history[0])
    assert page.locator("#confusions td").all_inner_texts() == [MARKUP, "台所 / なべ", "2"]
    assert page.locator("#accuracy td").all_inner_texts()[:3] == [MARKUP, "32", "93.8%"]
    page.click("#accuracy th:nth-child(2) button")
    assert page.locator("#accuracy td").nth(1).inner_text() == "30"


def test_search_hover_click_and_zoom(visit, report):
    page = visit(report)
    page.fill("#categories input", "ＵＳＢ")
    assert page.inner_text(".detail h3") == "Desk / Cables"
    page.fill("#categories input", "")
    page.locator("canvas").scroll_into_view_if_needed()
    atlas, box = data_in(report)["atlas"], page.locator("canvas").bounding_box()
    places = np.array(atlas["places"])
    x, y = 0.1 + 0.8 * (places[atlas["names"].index("台所 / 包丁")] - places.min(0)) / np.ptp(
        places, 0
    )
    point = box["x"] + x * box["width"], box["y"] + y * box["height"]
    page.mouse.move(*point)
    assert "ほうちょう" in page.inner_text(".tip")
    page.mouse.click(*point)
    assert page.inner_text(".detail h3 :lang(ja)") == "台所 / 包丁"
    before = picture(page)
    page.get_by_label("Zoom in").click()
    assert picture(page) != before
    page.get_by_label("Reset the map").click()
    assert picture(page) == before


def test_twenty_thousand_categories_leave_the_page_small(visit, model, rows, tmp_path):
    count, scores = 20_000, model.evaluate(rows)
    names = [f"shelf {n}" for n in range(count)]
    many = [scores.categories[0]._replace(category=name) for name in names]
    shown = contents(model, "Many", replace(scores, categories=many), None)
    for column in ("rows", "top", "neighbours", "cosines", "keywords"):
        shown["atlas"][column] *= count // 4
    places = np.random.default_rng(0).normal(size=(count, 2)).tolist()
    shown["atlas"] |= {"names": names, "leaves": names, "places": places}
    (tmp_path / "many.html").write_text(render(shown), "utf-8")
    page = visit(tmp_path / "many.html")
    assert page.locator("*").count() < 3000
    page.fill("#categories input", "shelf 19999")
    assert page.inner_text(".detail h3") == "shelf 19999"
    page.fill("#accuracy input", "shelf 19999")
    assert page.locator("#accuracy tbody tr").count() == 1


@pytest.mark.parametrize("category", ["only", None])
def test_a_model_with_one_category_or_none(visit, model, rows, category, tmp_path):
    tree = type(model.categories)().grown(["only"] if category else [])
    named = model.items.categories.renumber(np.full(4, 0 if category else -1))
    items = replace(model.items, categories=named)
    write_report(
        replace(model, categories=tree.counted(named.values), items=items), tmp_path / "a.html"
    )
    page = visit(tmp_path / "a.html")
    assert page.locator("#categories").count() == bool(category)
    assert page.locator("#loss").count() == 1
