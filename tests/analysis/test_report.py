"""The report, as a file and in a real browser."""

import json
import random
import re
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from planted_data import muddled, topic
from sklearn.preprocessing import normalize

import catvec_jax
from catvec_jax import CatvecError
from catvec_jax.analysis import AveragePooling, Usage, write_report
from catvec_jax.analysis.report import plane
from catvec_jax.analysis.report.advice import advise
from catvec_jax.analysis.report.page import contents, render
from catvec_jax.analysis.usage.results import Ambiguity, Pair, Sense
from catvec_jax.inference.evaluation import CategoryScore, Confusion
from catvec_jax.text.categories import Categories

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
    pages, problems = [], []

    def visit(path, **device):
        pages.append(page := browser.new_page(offline=True, **device))
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", lambda error: problems.append(str(error)))
        page.on("request", lambda asked: asked.is_navigation_request() or problems.append(asked))
        page.goto(path.as_uri())
        drawn(page)
        return page

    yield visit
    for page in pages:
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
    items, filed = model.members[0].items.vectors(np.arange(120)), model.items.categories.values
    vectors = normalize(
        [items[filed == own].sum(0) for own in model.categories.ids(atlas["names"])]
    )
    assert atlas["neighbours"] == np.argsort(-vectors @ vectors.T)[:, 1:].tolist()
    assert atlas["tops"][0] == "台所"


@pytest.mark.parametrize("landmarks", [3000, 100])
def test_neighbours_lie_together_on_the_map(landmarks, monkeypatch):
    monkeypatch.setattr(plane, "LANDMARKS", landmarks)
    rng, cluster = np.random.default_rng(0), np.arange(200) % 25
    places = plane.lay_out(
        normalize(rng.normal(size=(25, 64))[cluster] + 0.4 * rng.normal(size=(200, 64)))
    )
    mates = np.array([[b for b in range(a % 25, 200, 25) if b != a] for a in range(200)])
    assert plane.neighbours_kept(places, mates) > 0.85
    assert plane.neighbours_kept(rng.permutation(places), mates) < 0.1


def test_a_classifiers_keywords_are_its_categories_own(unsure_model):
    atlas = contents(unsure_model, "", None, None)["atlas"]
    for name, words in zip(atlas["names"], atlas["keywords"], strict=True):
        assert len(words) > 5
        assert set(words) <= set(topic(int(name[-1])))


def test_advice_counts_each_error_under_one_cause(model, rows):
    sizes = {"big": 600, "small": 20, "tiny": 6, "tea": 50, "teas": 60, "new": 0}
    tree = Categories(list(sizes), np.array(list(sizes.values())))
    pairs = [("small", "big", 5), ("tiny", "big", 3), ("tea", "teas", 4), ("teas", "tea", 2)]
    pairs += [("new", "tea", 4), ("tiny", "small", 2), ("big", "tea", 9)]
    scores = replace(
        model.evaluate(rows),
        categories=[CategoryScore(name, 10, 0, 0, 0) for name in sizes],
        confusions=[Confusion(*pair) for pair in pairs],
        right=[False] * 30,
    )
    found = advise(scores, tree)
    assert [(one.errors, one.names, one.categories) for one in found] == [
        (8, ["big"], ["small", "tiny"]),
        (6, ["tea", "teas"], []),
        (4, [], ["new"]),
        (2, [], ["tiny"]),
        (1, [], []),
        (9, [], ["big"]),
    ]
    assert "30 to 100 times" in found[0].finding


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
        *("unattended", "advice", "accuracy", "categories", "confusions", "coverage", "measures"),
        *("loss", "frequency"),
        *("ambiguous", "pairs", "network"),
    ]
    assert page.locator("#loss circle title").count() == len(model.history[0])
    assert page.locator("#confusions td").all_inner_texts() == [MARKUP, "台所 / なべ", "2"]
    worst = [MARKUP, "2", "32", "93.8%", "100.0%", "30", "2 台所 / なべ"]
    assert page.locator("#accuracy td").all_inner_texts()[:7] == worst
    page.click("#accuracy th:nth-child(3) button")
    assert page.locator("#accuracy td").nth(2).inner_text() == "30"
    assert "cannot promise a precision" in page.inner_text("#unattended")


def test_it_opens_with_what_evaluate_gives(visit, unsure_model, tmp_path):
    texts, labels = muddled(500, seed=1)
    labels = [name.replace("kind 7", "kind 6") for name in labels]
    write_report(unsure_model, tmp_path / "tested.html", texts, labels)
    page, scores = (
        visit(tmp_path / "tested.html"),
        unsure_model.evaluate(texts, labels, precision=0.95),
    )
    assert page.inner_text(".shares .leaf b") == f"{scores.at_precision.leaf_coverage:.1%}"
    counts = page.locator("#advice .count").all_inner_texts()
    assert sum(int(count.split()[0]) for count in counts) == scores.right.count(False)
    untested = page.locator("#accuracy tr", has=page.locator("td:first-child", has_text="kind 7"))
    assert untested.locator("td").all_inner_texts()[2:4] == ["0", "–"]
    write_report(unsure_model, tmp_path / "alone.html")
    page = visit(tmp_path / "alone.html")
    assert page.inner_text(".shares .leaf b") == f"{unsure_model.info().unattended:.1%}"


def dot(page, report, name):
    """Where a category is on the screen."""
    page.locator("canvas").scroll_into_view_if_needed()
    atlas, box = data_in(report)["atlas"], page.locator("canvas").bounding_box()
    places = np.array(atlas["places"])
    x, y = 0.06 + 0.88 * (places[atlas["names"].index(name)] - places.min(0)) / np.ptp(places, 0)
    return box["x"] + x * box["width"], box["y"] + y * box["height"]


def watch_the_map(page):
    """Has the next drawing keep its map in `seen`."""
    page.evaluate("""() => {
        const draw = CategoryMap.prototype.draw;
        CategoryMap.prototype.draw = function () { window.seen = this; draw.call(this); };
        document.querySelector("[aria-label='Reset the map']").click();
    }""")
    drawn(page)


def test_search(visit, report):
    page = visit(report)
    for typed, found in {"ＵＳＢ": "Desk / Cables", "ホウチョウ": "台所 / 包丁"}.items():
        page.fill("#categories input", typed)
        assert page.inner_text(".detail h3") == found
    page.fill("#categories input", "nothing like it")
    assert page.inner_text(".detail") == "No category matches."
    page.fill("#categories input", "")
    page.click(".legend button:has-text('台所')")
    assert page.locator(".matches .entry").count() == 2
    order = page.evaluate("""finder({
        names: ["Fans > Parts", "Home > Ceiling fans", "Tools", "Home > Fans"],
        leaves: ["Parts", "Ceiling fans", "Tools", "Fans"], keywords: [[], [], ["fans"], []],
    })("fans")""")
    assert order == [3, 1, 0, 2]


def test_by_mouse(visit, report):
    page = visit(report)
    watch_the_map(page)
    page.mouse.move(*(point := dot(page, report, "台所 / 包丁")))
    assert "ほうちょう" in page.inner_text(".tip")
    page.mouse.click(*point)
    assert page.inner_text(".detail h3 :lang(ja)") == "台所 / 包丁"
    drawn(page)
    box, label = page.locator("canvas").bounding_box(), page.evaluate("seen.labels.at(-1)")
    page.mouse.click(box["x"] + (label["left"] + label["right"]) / 2, box["y"] + label["middle"])
    assert page.inner_text(".detail h3") == data_in(report)["atlas"]["names"][label["index"]]
    before = picture(page)
    for _ in range(20):  # one stroke of a trackpad
        page.mouse.wheel(0, -12)
    assert picture(page) != before
    assert 1.3 < page.evaluate("seen.zoom") < 2
    page.get_by_label("Reset the map").click()
    assert picture(page) == before


def test_by_keyboard(visit, report):
    page, stops = visit(report), []
    watch_the_map(page)
    while "CANVAS" not in stops and len(stops) < 40:
        page.keyboard.press("Tab")
        stops.append(page.evaluate("document.activeElement.tagName"))
    assert len(stops) < 20
    start = page.evaluate("seen.centre[0]")
    page.keyboard.press("+")
    page.keyboard.press("ArrowRight")
    assert page.evaluate("seen.zoom") > 1
    assert page.evaluate("seen.centre[0]") > start
    page.keyboard.press("Shift+Tab")
    page.keyboard.press("ArrowDown")
    assert page.inner_text(".detail h3") == data_in(report)["atlas"]["names"][1]


def test_by_touch_on_a_phone(visit, report):
    page = visit(report, viewport={"width": 390, "height": 800}, has_touch=True, is_mobile=True)
    watch_the_map(page)
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    page.touchscreen.tap(*dot(page, report, "Desk / Cables"))
    assert page.inner_text(".detail h3") == "Desk / Cables"
    screen, box = page.context.new_cdp_session(page), page.locator("canvas").bounding_box()

    def stroke(*moves):
        for step in range(11):
            points = [
                {"x": x + dx * step / 10, "y": box["y"] + 200 + dy * step / 10}
                for x, dx, dy in moves
            ]
            kind = "touchMove" if step else "touchStart"
            screen.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
        screen.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
        drawn(page)

    top = page.evaluate("scrollY")
    stroke((160, -60, 0), (220, 60, 0))
    zoomed = page.evaluate("[seen.zoom, seen.centre]")
    assert zoomed[0] > 2
    assert page.evaluate("scrollY") == top
    stroke((200, 0, -150))
    assert page.evaluate("scrollY") > top + 50
    assert page.evaluate("[seen.zoom, seen.centre]") == zoomed


def test_twenty_thousand_categories_leave_the_page_small(visit, model, rows, tmp_path):
    count, scores = 20_000, model.evaluate(rows)
    names = [f"shelf {n}" for n in range(count)]
    many = [scores.categories[0]._replace(category=name) for name in names]
    shown = contents(model, "Many", replace(scores, categories=many, confusions=[]), None)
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
