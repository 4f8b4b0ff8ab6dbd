// The categories: the map, its legend, a search, and what is known of the chosen one.

/** The categories that have every term: an exact name first, then parts of names, then keywords. */
function finder({ names, leaves, keywords }) {
  const [paths, ends] = [names.map(fold), leaves.map(fold)];
  const keys = paths.map((name, index) => `${name}\n${fold(keywords[index].join("\n"))}`);
  return (text) => {
    const query = fold(text).trim(), terms = query.split(/\s+/).filter(Boolean);
    const has = (key) => terms.every((term) => key.includes(term));
    const rank = (index) => [paths[index] === query, ends[index] === query, ends[index].startsWith(query),
      has(ends[index]), has(paths[index]), true].indexOf(true);
    return [...keys.keys()].filter((index) => has(keys[index])).map((index) => [rank(index), index])
      .sort((a, b) => a[0] - b[0]).map(([, index]) => index);
  };
}

function categories(atlas, scored) {
  const { names, keywords, rows } = atlas;
  const [find, number] = [finder(atlas), new Map(names.map((name, index) => [name, index]))];
  const map = new CategoryMap(atlas, select);
  const detail = el("div", { class: "detail", tabindex: -1, "aria-live": "polite" });
  const matches = el("div", { class: "matches", id: "matches", role: "listbox", "aria-label": "Categories", tabindex: -1 });
  const count = note();
  const box = el("input", {
    type: "search", placeholder: "Search names and keywords", "aria-label": "Search", role: "combobox",
    "aria-controls": "matches", "aria-expanded": "true", input: search, keydown: step,
  });
  const branches = atlas.tops.slice(0, COLOURS.length).map(branch);
  let listed = [], top = null;

  function entry(name, figure) {
    const click = () => {
      select(number.get(name));
      detail.focus({ preventScroll: true });
    };
    return el(number.has(name) ? "button" : "div", { class: "entry", ...(number.has(name) && { click }) }, path(name), el("span", {}, figure));
  }

  function select(index) {
    const score = scored.get(names[index]), place = listed.indexOf(index);
    const list = (title, pairs, format) => pairs?.length > 0 && [el("h4", {}, title), pairs.map(([name, value]) => entry(name, format(value)))];
    [...matches.children].forEach((option, at) => option.setAttribute("aria-selected", at === place));
    box.setAttribute("aria-activedescendant", place < 0 ? "" : `match-${place}`);
    map.select(index);
    if (index === undefined) return detail.replaceChildren(note("No category matches."));
    detail.replaceChildren(el("div", {},
      el("h3", {}, own(names[index])),
      note(`Learnt from ${counted(rows[index], "row")}. `,
        score?.rows ? `${percent(score.accuracy)} right of ${whole(score.rows)} tested.` : "None was tested."),
      keywords[index].length > 0 && [el("h4", {}, "Keywords"), chips(keywords[index])]),
    el("div", {}, list("Its rows are taken for", score?.takenFor.slice(0, 6), whole), list("It takes rows of", score?.takes.slice(0, 6), whole)),
    el("div", {}, list("Most alike (1 is the same)", atlas.neighbours[index].map((other, i) => [names[other], atlas.cosines[index][i]]), (v) => v.toFixed(2))));
  }

  /** The arrow keys go through the matches, so that the list is no stop for the tab key. */
  function step(event) {
    const shift = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!shift || !listed.length) return;
    event.preventDefault();
    const place = Math.min(Math.max(listed.indexOf(map.selected) + shift, 0), listed.length - 1);
    select(listed[place]);
    matches.children[place].scrollIntoView({ block: "nearest" });
  }

  function search() {
    const found = find(box.value).filter((index) => top === null || atlas.top[index] === top);
    listed = found.slice(0, PAGE);
    matches.replaceChildren(...listed.map((index, place) =>
      el("div", { class: "entry", role: "option", id: `match-${place}`, click: () => select(index) }, path(names[index]), el("span", {}, whole(rows[index])))));
    matches.scrollTop = 0;
    count.textContent = `${whole(found.length)} of ${whole(names.length)}` + (found.length > PAGE ? `; the first ${PAGE} are listed` : "");
    map.matches = found.length < names.length ? new Set(found) : null;
    select(found[0]);
  }

  function branch(name, index) {
    const dot = el("i");
    dot.style.background = colour(index);
    return el("button", {
      "aria-pressed": "false",
      click: () => {
        top = top === index ? null : index;
        branches.forEach((button, at) => button.setAttribute("aria-pressed", at === top));
        search();
      },
    }, dot, own(name));
  }

  search();
  const others = atlas.tops.length - branches.length;
  const legend = el("div", { class: "legend" }, branches, others > 0 && el("span", {}, el("i"), `${whole(others)} smaller branches`));
  const about = [
    "Categories with like texts lie together. Long distances mean nothing.",
    atlas.kept !== null && ` Of each one's most alike, ${percent(atlas.kept)} are also its nearest here.`,
    " Drag to move and scroll to zoom, or use two fingers, or the arrow keys with + and −.",
  ];
  const body = el("div", { class: "atlas" }, el("aside", {}, box, count, matches), map.node, detail, legend);
  return section("categories", "Categories", about, body, true);
}
