// Building blocks. Strings only ever become text nodes, never markup.
"use strict";

const report = JSON.parse(document.getElementById("data").textContent);
const COLOURS = [
  "#2f6fd0", "#e0782f", "#2a9d6f", "#d62f45", "#8e63ce", "#c9a400", "#1bb3c9", "#e56bb5", "#6b8e23", "#8c5a3c",
  "#8fb4f5", "#f5b183", "#7fd6a4", "#f0959b", "#c3a6ee", "#847400", "#0d6e7a", "#a02c78", "#b5cf4f", "#4a44a8",
];
const GREY = "#98a0ad";
const PAGE = 100;

const colour = (index) => COLOURS[index] ?? GREY;
const whole = (value) => value.toLocaleString("en");
const percent = (value) => `${(100 * value).toFixed(1)}%`;
const brief = (value) => Number(value.toPrecision(3)).toLocaleString("en", { maximumSignificantDigits: 3 });
const counted = (count, thing) => `${whole(count)} ${thing}${count === 1 ? "" : "s"}`;

/** For search: one case and width, no accents, and hiragana for katakana. */
const fold = (text) => String(text).normalize("NFKD").toLowerCase().replace(/[\u0300-\u036f]/g, "").normalize("NFC")
  .replace(/[ァ-ヶ]/g, (kana) => String.fromCharCode(kana.charCodeAt(0) - 0x60));

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else node.setAttribute(name, value);
  }
  node.append(...children.flat(2).filter(Boolean));
  return node;
}

const el = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const note = (...children) => el("p", { class: "note" }, ...children);

/** A user's text: kept apart from its neighbours' writing direction, in the right glyphs. */
const own = (text) => el("bdi", report.japanese ? { lang: "ja" } : {}, String(text));
const chips = (words) => el("div", { class: "chips" }, words.map(own));

/** A category, with its own name standing out from its ancestors'. */
function path(name) {
  const text = String(name), cut = report.separator ? text.lastIndexOf(report.separator) : -1;
  const at = cut < 1 ? 0 : cut + report.separator.length;
  return el("span", { class: "path" }, at > 0 && el("span", {}, own(text.slice(0, at))), own(text.slice(at)));
}

function section(id, title, about, body, wide = false) {
  return el("section", { id, class: wide ? "wide" : "" }, el("h2", {}, title), note(about), body);
}

/** A table that sorts, filters, and draws a page of rows at a time.
 *
 * A column is `[heading, format]` for numbers, `[heading]` for text, or `[heading, null, draw]`.
 */
function table(columns, rows, first = 10) {
  const keys = new Map(rows.map((row) => [row, fold(row.filter((_, i) => !columns[i][1]).flat(2).join(" "))]));
  const body = el("tbody");
  const more = el("button", { class: "tool", click: () => draw(Math.max(PAGE, 3 * body.children.length)) });
  const filter = el("input", { type: "search", placeholder: "Filter", "aria-label": "Filter", input: () => draw(first) });
  const headings = columns.map(([heading, format], index) =>
    el("th", { class: format ? "number" : "" }, el("button", { click: () => sort(index) }, heading)));

  function cell(value, index) {
    const [heading, format, special] = columns[index];
    if (format) return el("td", { class: "number", "data-name": heading }, value === null ? "–" : format(value));
    return el("td", index ? { "data-name": heading } : {}, (special ?? own)(value));
  }

  function draw(count) {
    const query = fold(filter.value).trim();
    const kept = rows.filter((row) => keys.get(row).includes(query));
    body.replaceChildren(...kept.slice(0, count).map((row) => el("tr", {}, row.map(cell))));
    more.hidden = kept.length <= count;
    more.textContent = `Show more of the ${whole(kept.length)}`;
  }

  function sort(index) {
    const sign = headings[index].getAttribute("aria-sort") === "ascending" ? -1 : 1;
    const compare = columns[index][1] ? (a, b) => (a ?? -1) - (b ?? -1) : new Intl.Collator(undefined, { numeric: true }).compare;
    for (const heading of headings) heading.removeAttribute("aria-sort");
    headings[index].setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    rows = [...rows].sort((a, b) => sign * compare(a[index], b[index]));
    draw(Math.max(first, body.children.length));
  }

  draw(first);
  const grid = el("table", {}, el("thead", {}, el("tr", {}, headings)), body);
  return el("div", {}, rows.length > first && filter, grid, more);
}
