// The page's sections, from the top.

function heading({ title, members, items, words, categories }) {
  const figures = [["rows learnt", items], ["categories", categories], ["words", words]];
  return el("header", {},
    el("div", {}, el("h1", {}, own(title)), note(own(members.join(" + ")))),
    el("dl", {}, figures.map(([name, value]) => el("div", {}, el("dt", {}, name), el("dd", {}, whole(value))))));
}

const contents = (sections) => el("nav", { class: "wide", "aria-label": "Sections" },
  sections.filter((one) => one.className).slice(1).map((one) => el("a", { href: `#${one.id}` }, one.firstChild.textContent)));

function losses({ members, losses }) {
  const series = losses.map((curve, index) => ({
    name: members[index],
    points: curve.map((loss, epoch) => [epoch + 1, loss, `${members[index]}, epoch ${epoch + 1}: ${brief(loss)}`]),
  })).filter(({ points }) => points.length);
  return series.length > 0 && section("loss", "Loss", "How wrong each part of the model was on each pass over the rows. It should fall, and level off.",
    chart(series, { title: "epoch", integer: true }, { title: "loss" }));
}

function frequencies({ frequencies }) {
  const points = frequencies.map(([rank, count, word]) => [rank, count, `${word}: rank ${whole(rank)}, count ${whole(count)}`]);
  return points.length > 0 && section("frequency", "Word frequency", "How often each word was seen, from the commonest. Hover over a point to see its word.",
    chart([{ points }], { title: "rank", log: true }, { title: "count", log: true }));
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

const { scores } = report, scored = byCategory(report);
const sections = [
  report.categories > 0 && unattended(report),
  scores && [advice(report), errors(scored)],
  report.atlas && categories(report.atlas, scored),
  scores && [confusions(scores), coverage(scores), measures(scores)],
  losses(report),
  frequencies(report),
  report.usage && usage(report.usage),
].flat().filter(Boolean);
fill(document.querySelector("main"), {}, [heading(report), contents(sections), sections]);
