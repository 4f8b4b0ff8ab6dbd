// What a catalogue's keeper asks first: how much can be filed unattended, what is wrong, and what to do.

/** Each category's scores by its name, with what it is taken for and what is taken for it. */
function byCategory({ scores, learnt }) {
  const found = new Map(scores?.categories.map(([name, rows, accuracy, precision], index) => [String(name), {
    name: String(name), rows, learnt: learnt[index], errors: Math.round(rows * (1 - accuracy)),
    accuracy: rows ? accuracy : null, precision, takenFor: [], takes: [],
  }]));
  for (const [category, predicted, rows] of scores?.confusions ?? []) {
    found.get(String(category)).takenFor.push([String(predicted), rows]);
    found.get(String(predicted))?.takes.push([String(category), rows]);
  }
  for (const one of found.values()) if (!one.precision && !one.takes.length) one.precision = null;
  return found;
}

const withCode = (text) => text.split("`").map((part, index) => (index % 2 ? el("code", {}, part) : part));

function unattended({ scores, tested, calibrated }) {
  const title = "What can be filed unattended";
  if (!scores) {
    return section("unattended", title, "", el("p", {}, withCode("No rows were held out to judge this model by. " +
      "Give it labelled rows that it has not seen: `catvec report MODEL DATA`.")), true);
  }
  const source = tested ? `On the ${whole(scores.rows)} labelled rows that you gave.`
    : `On ${whole(scores.rows)} rows that training held out. For a test on new rows, run \`catvec report MODEL DATA\`.`;
  const [, , leaf = 0, leafRight = null, parent = 0, parentRight = null] = scores.at_precision ?? [];
  const right = (share) => (share === null ? "" : ` ${percent(share)} of those are right.`);
  const parts = [
    ["leaf", leaf, `can be filed unattended at 95% precision.${right(leafRight)}`],
    parent > 0 && ["parent", parent, `get only a parent category.${right(parentRight)}`],
    ["none", Math.max(1 - leaf - parent, 0), "are left for a person."],
  ].filter(Boolean);
  const bar = el("div", { class: "bar" }, parts.map(([kind, share]) => {
    const part = el("div", { class: kind });
    part.style.width = percent(share);
    return part;
  }));
  const how = scores.at_precision
    ? (leafRight !== null && leafRight < 0.93 ? "That is short of 95%: these rows differ from the training rows, or are few. " : "") +
      "To file them so, run `catvec predict MODEL DATA --precision 0.95`."
    : calibrated ? "The held-out rows are too few, or too often wrong, to promise 95%. Label more rows."
      : "This model held no rows out, so it cannot promise a precision. Train it on more rows, without `--validation 0`.";
  return section("unattended", title, withCode(source), [
    el("div", { class: "shares" }, parts.map(([kind, share, text]) => el("p", { class: kind }, el("b", {}, percent(share)), " ", text))),
    bar,
    el("p", {}, withCode(how), ` If every row is answered, ${percent(scores.accuracy)} are right.`),
  ], true);
}

function advice({ advice }) {
  const total = advice.reduce((sum, [errors]) => sum + errors, 0);
  const item = ([errors, finding, names, remedy, categories]) => el("li", {},
    el("b", { class: "count" }, counted(errors, "error")),
    el("div", {},
      el("p", {}, finding.split("{}").map((part, index) => [part, index < names.length && el("b", {}, own(names[index]))])),
      note(withCode(remedy)),
      categories.length > 0 && el("details", {}, el("summary", {}, "The categories that suffer most"),
        el("ul", {}, categories.map((name) => el("li", {}, path(name)))))));
  return section("advice", "What to do", total ? `Each of the ${counted(total, "error")} is counted under one cause.` : "There were no errors.",
    el("ol", {}, advice.map(item)), true);
}

function errors(scored) {
  const mistakes = (list) => [
    list.slice(0, 3).map(([name, rows]) => el("div", {}, el("b", {}, whole(rows)), " ", path(name))),
    list.length > 3 && note(`and ${whole(list.length - 3)} more, listed under Confusions`),
  ];
  const rows = [...scored.values()].sort((a, b) => b.errors - a.errors || b.rows - a.rows)
    .map((one) => [one.name, one.errors, one.rows, one.accuracy, one.precision, one.learnt, one.takenFor]);
  return section("accuracy", "Where the errors are",
    "Right is the share of a category's tested rows that were given it. Precision is the share of the rows given it " +
    "that belong there. A dash means that there were no such rows.",
    table([["category", null, path], ["errors", whole], ["tested", whole], ["right", percent], ["precision", percent],
      ["learnt from", whole], ["taken for", null, mistakes]], rows), true);
}

function confusions({ confusions }) {
  return confusions.length > 0 && section("confusions", "Confusions", "Every mistake: the true category, and the one that was given.",
    table([["category", null, path], ["taken for", null, path], ["rows", whole]], confusions), true);
}

function coverage({ coverage, at_precision }) {
  const points = coverage.map(([share, precision, confidence]) =>
    [share, precision, `${percent(share)} answered, ${percent(precision)} right, confidence from ${brief(confidence)}`]);
  const [, , leaf, right] = at_precision ?? [];
  const chosen = leaf > 0 && { name: "--precision 0.95", radius: 6, points: [[leaf, right, `${percent(leaf)} answered, ${percent(right)} right`]] };
  const share = (title) => ({ title, format: (value) => `${brief(100 * value)}%` });
  return section("coverage", "Answering fewer rows",
    ["How often the answer is right, if only the most confident rows get one.", chosen &&
      " The dot is what you get. Its cut-off is set beforehand, with a margin, so it need not lie where the curve crosses 95%."],
    chart([{ points }, chosen].filter(Boolean), share("rows answered"), share("right")));
}

function measures(scores) {
  const terms = [
    ["Accuracy", percent(scores.accuracy), "The first answer is right."],
    scores.levels.length > 1 && ["By level", scores.levels.map(percent).join(", "), "It is right down to that level of the tree, from the top."],
    ["Top 5", percent(scores.top5), "One of the first five answers is right."],
    ["Macro F1", percent(scores.macro_f1), "A mean of each category's right and precision, in which small categories count as much as large ones."],
    ["Calibration error", percent(scores.ece), "The usual gap between a confidence and how often such answers are right."],
    scores.skipped > 0 && ["Left out", whole(scores.skipped), "Rows with no category to compare with."],
  ].filter(Boolean);
  return section("measures", "Other measures", "",
    terms.map(([name, value, meaning]) => [el("p", {}, `${name}: `, el("b", {}, value)), note(meaning)]));
}
