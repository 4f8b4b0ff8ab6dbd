// The page's sections, from the top.

function heading({ title, members, items, words, atlas, heldOut, scores }) {
  const figures = [
    ["rows learnt", whole(items)],
    ["categories", whole(atlas?.names.length ?? 0)],
    ["words", whole(words)],
    heldOut !== null && ["held-out accuracy", percent(heldOut)],
    scores && [`accuracy on ${whole(scores.rows)} rows`, percent(scores.accuracy)],
  ];
  return el("header", {},
    el("div", {}, el("h1", {}, own(title)), note(own(members.join(" + ")))),
    el("dl", {}, figures.filter(Boolean).map(([name, value]) => el("div", {}, el("dt", {}, name), el("dd", {}, value)))));
}

function categories(atlas, scores) {
  const { names, keywords, rows } = atlas;
  const folded = names.map(fold);
  const keys = folded.map((name, index) => `${name}\n${fold(keywords[index].join("\n"))}`);
  const scored = new Map(scores?.categories.map((score) => [String(score[0]), score]));
  const map = new CategoryMap(atlas, select);
  const [detail, matches, count] = [el("div", { class: "detail" }), el("div", { class: "matches" }), note()];
  const box = el("input", { type: "search", placeholder: "Search categories and keywords", "aria-label": "Search", input: search });
  const entry = (index, figure) =>
    el("button", { class: "entry", click: () => select(index) }, own(names[index]), el("span", {}, figure));

  function select(index) {
    const [, tested, accuracy] = scored.get(names[index]) ?? [];
    detail.replaceChildren(
      el("h3", {}, own(names[index])),
      note(`${whole(rows[index])} learnt`, tested > 0 && `; ${percent(accuracy)} right of ${whole(tested)} tested`),
      el("h4", {}, "Keywords"),
      chips(keywords[index]),
      el("h4", {}, "Neighbours, by cosine"),
      ...atlas.neighbours[index].map((other, i) => entry(other, atlas.cosines[index][i].toFixed(2))));
    map.select(index);
  }

  function search() {
    const terms = fold(box.value).split(/\s+/).filter(Boolean);
    const found = [...keys.keys()].filter((index) => terms.every((term) => keys[index].includes(term)));
    // Matches in the name come first, and then those in the earliest keyword.
    const lateness = (index) => Math.max(0, ...terms.map((term) => keys[index].indexOf(term) - folded[index].length));
    found.sort((a, b) => lateness(a) - lateness(b));
    matches.replaceChildren(...found.slice(0, PAGE).map((index) => entry(index, whole(rows[index]))));
    count.textContent = `${whole(found.length)} of ${whole(names.length)}` + (found.length > PAGE ? `; the first ${PAGE} are listed` : "");
    map.matches = terms.length ? new Set(found) : null;
    if (found.length) select(found[0]);
    map.redraw();
  }

  search();
  const about = [
    "PCA of the category vectors",
    atlas.explained !== null && `, with ${percent(atlas.explained)} of their variance`,
    atlas.tops.length > 0 && ". Diamonds are the centroids of the top levels",
    ". Scroll to zoom, drag to move.",
  ];
  const body = el("div", { class: "atlas" }, map.node, el("aside", {}, box, count, matches, detail));
  return section("categories", "Categories", about, body, true);
}

function losses({ members, losses }) {
  const series = losses.map((curve, index) => ({
    name: members[index],
    points: curve.map((loss, epoch) => [epoch + 1, loss, `${members[index]}, epoch ${epoch + 1}: ${brief(loss)}`]),
  })).filter(({ points }) => points.length);
  return series.length > 0 && section("loss", "Loss", "The mean over each epoch's targets.",
    chart(series, { title: "epoch", integer: true }, { title: "loss" }));
}

function frequencies({ frequencies }) {
  const points = frequencies.map(([rank, count, word]) => [rank, count, `${word}: rank ${whole(rank)}, count ${whole(count)}`]);
  return points.length > 0 && section("frequency", "Word frequency", "Hover over a point to see its word.",
    chart([{ points }], { title: "rank", log: true }, { title: "count", log: true }));
}

function evaluation(scores) {
  const overall = `Top 5: ${percent(scores.top5)}. Macro F1: ${percent(scores.macro_f1)}. Calibration error: ${percent(scores.ece)}.`;
  const levels = scores.levels.length > 1 && ` By level: ${scores.levels.map(percent).join(", ")}.`;
  const skipped = scores.skipped > 0 && ` Rows with no category, left out: ${whole(scores.skipped)}.`;
  const errors = ([, rows, accuracy]) => rows * (1 - accuracy);
  const points = scores.coverage.map(([coverage, precision, confidence]) =>
    [coverage, precision, `${percent(coverage)} answered, ${percent(precision)} right, confidence from ${brief(confidence)}`]);
  const share = (title) => ({ title, format: (value) => `${brief(100 * value)}%` });
  return [
    section("accuracy", "Accuracy by category", [overall, levels, skipped],
      table([["category"], ["rows", whole], ["accuracy", percent], ["precision", percent], ["F1", percent]],
        [...scores.categories].sort((a, b) => errors(b) - errors(a))), true),
    section("confusions", "Confusions", "The commonest mistakes, up to 100.",
      scores.confusions.length ? table([["category"], ["predicted"], ["rows", whole]], scores.confusions) : note("There were none.")),
    section("coverage", "Coverage against precision", "Answering only the most confident rows.",
      chart([{ points }], share("coverage"), share("precision"))),
  ];
}

function usage({ ambiguous, pairs, correlation, categories, size, min_count }) {
  const sense = ([category, context]) => el("div", {}, el("b", {}, own(category)), chips(context));
  const words = ambiguous.map(({ word, cosine, control, first, second }) =>
    [word, cosine, control, [first.category, first.context], [second.category, second.context]]);
  const linked = pairs.some((pair) => pair.sim_net !== null);
  const columns = [["category"], ["and"], ["words", whole], ["Sim_word", brief], ["control", brief], ["Sim_net", brief]];
  const width = linked ? 6 : 5;
  const rows = pairs.map((p) => [p.first, p.second, p.words, p.sim_word, p.control, p.sim_net].slice(0, width));
  const points = pairs.filter((pair) => pair.words).map((p) => [p.sim_net, p.sim_word, `${p.first} and ${p.second}`]);
  return [
    section("ambiguous", "Ambiguous words",
      `From ${whole(size)} tokens of each of ${whole(categories.length)} categories, among words seen ${whole(min_count)} times. ` +
      "The control is the cosine between two halves of one category.",
      words.length ? table([["word"], ["cosine", brief], ["control", brief], ["context in", null, sense], ["and in", null, sense]], words)
        : note("No word differs by more than noise."), true),
    section("pairs", "How alike categories write", "Sim_word is the overlap of a word's neighbours in the two.",
      table(columns.slice(0, width), rows.sort((a, b) => b[3] - a[3])), !linked),
    linked && section("network", "Words against edges", correlation === null ? "Too few different pairs for a correlation." : `Correlation: ${brief(correlation)}.`,
      chart([{ points }], { title: "Sim_net" }, { title: "Sim_word" }, false)),
  ];
}

fill(document.querySelector("main"), {}, [
  heading(report),
  report.atlas && categories(report.atlas, report.scores),
  losses(report),
  frequencies(report),
  report.scores && evaluation(report.scores),
  report.usage && usage(report.usage),
]);
