// Building blocks. Strings only ever become text nodes, never markup.
"use strict";

const report = JSON.parse(document.getElementById("data").textContent);
const COLOURS = ["#2f6fd0", "#e0782f", "#2a9d6f", "#d1495b", "#8e63ce", "#b08a00", "#1b9db3", "#d05fa8", "#6b8e23", "#8c6d5a"];
const PAGE = 100;

const colour = (index) => COLOURS[index % COLOURS.length];
const whole = (value) => value.toLocaleString("en");
const percent = (value) => `${(100 * value).toFixed(1)}%`;
const brief = (value) => Number(value.toPrecision(3)).toLocaleString("en", { maximumSignificantDigits: 3 });
const fold = (text) => String(text).normalize("NFKC").toLowerCase();

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else node.setAttribute(name, value);
  }
  node.append(...children.flat().filter(Boolean));
  return node;
}

const el = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const note = (...children) => el("p", { class: "note" }, ...children);

/** A user's text: kept apart from its neighbours' writing direction, in the right glyphs. */
const own = (text) => el("bdi", report.japanese ? { lang: "ja" } : {}, String(text));
const chips = (words) => el("div", { class: "chips" }, words.map(own));

function section(id, title, about, body, wide = false) {
  return el("section", { id, class: wide ? "wide" : "" }, el("h2", {}, title), note(about), body);
}

/** A table that sorts, filters, and draws a page of rows at a time.
 *
 * A column is `[heading, format]` for numbers, `[heading]` for text, or `[heading, null, draw]`.
 */
function table(columns, rows) {
  const keys = new Map(rows.map((row) => [row, fold(row.filter((_, i) => !columns[i][1]).flat(2).join(" "))]));
  const body = el("tbody");
  const more = el("button", { class: "tool", click: () => draw(body.children.length + 5 * PAGE) });
  const filter = el("input", { type: "search", placeholder: "Filter", "aria-label": "Filter", input: () => draw(PAGE) });
  const headings = columns.map(([heading, format], index) =>
    el("th", { class: format ? "number" : "" }, el("button", { click: () => sort(index) }, heading)));

  function cell(value, index) {
    const [, format, special] = columns[index];
    if (format) return el("td", { class: "number" }, value === null ? "" : format(value));
    return el("td", {}, (special ?? own)(value));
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
    const compare = columns[index][1] ? (a, b) => a - b : new Intl.Collator(undefined, { numeric: true }).compare;
    for (const heading of headings) heading.removeAttribute("aria-sort");
    headings[index].setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    rows = [...rows].sort((a, b) => sign * compare(a[index], b[index]));
    draw(PAGE);
  }

  draw(PAGE);
  const grid = el("table", {}, el("thead", {}, el("tr", {}, headings)), body);
  return el("div", {}, rows.length > 12 && filter, el("div", { class: "scroll" }, grid, more));
}
