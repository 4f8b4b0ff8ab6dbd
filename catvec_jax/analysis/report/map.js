// The map of the categories, on a canvas so that tens of thousands stay quick.

const CROWD = 1500;

class CategoryMap {
  constructor(atlas, onSelect) {
    Object.assign(this, { atlas, onSelect, selected: 0, matches: null, zoom: 1, pending: false, labels: [], pointers: new Map() });
    const span = (side) => {
      const values = atlas.places.map((place) => place[side]);
      return [values.reduce((a, b) => Math.min(a, b)), values.reduce((a, b) => Math.max(a, b))];
    };
    this.bounds = [span(0), span(1)];
    this.tip = el("div", { class: "tip", hidden: "" });
    this.canvas = el("canvas", {
      role: "application",
      tabindex: 0,
      "aria-label": "Map of the categories",
      lang: report.japanese ? "ja" : "",
      pointerdown: (event) => this.press(event),
      pointermove: (event) => this.move(event),
      pointerup: (event) => this.release(event),
      pointercancel: (event) => this.pointers.delete(event.pointerId),
      keydown: (event) => this.key(event),
      pointerleave: () => (this.tip.hidden = true),
      wheel: (event) => {
        event.preventDefault();
        // A trackpad sends dozens of small steps for one stroke, and a pinch comes with the control key.
        const pixels = event.deltaY * (event.deltaMode ? 30 : event.ctrlKey ? 5 : 1);
        this.zoomBy(Math.exp(-Math.min(Math.max(pixels, -150), 150) / 500), event.offsetX, event.offsetY);
      },
    });
    const tool = (text, name, click) => el("button", { class: "tool", "aria-label": name, click }, text);
    const tools = el("div", { class: "tools" },
      tool("+", "Zoom in", () => this.zoomBy(2)),
      tool("−", "Zoom out", () => this.zoomBy(0.5)),
      tool("Reset", "Reset the map", () => this.reset()));
    this.node = el("div", { class: "plane" }, this.canvas, tools, this.tip);
    this.reset();
    new ResizeObserver(() => this.redraw()).observe(this.canvas);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.redraw());
  }

  reset() {
    this.zoom = 1;
    this.centre = this.bounds.map(([low, high]) => (low + high) / 2);
    this.redraw();
  }

  /** The canvas's size, and the pixels to a unit along each axis. */
  view() {
    const size = [this.canvas.clientWidth, this.canvas.clientHeight];
    const scale = this.bounds.map(([low, high], side) => (this.zoom * size[side] * 0.88) / (high - low || 1));
    return { size, scale };
  }

  project(places) {
    const { size, scale } = this.view();
    return places.map(([x, y]) => [
      size[0] / 2 + (x - this.centre[0]) * scale[0],
      size[1] / 2 + (y - this.centre[1]) * scale[1],
    ]);
  }

  /** Zoom, keeping the point under `x, y` where it is. */
  zoomBy(factor, x, y) {
    const { size, scale } = this.view();
    const zoom = Math.min(Math.max(this.zoom * factor, 0.5), 200);
    const offset = x === undefined ? [0, 0] : [x - size[0] / 2, y - size[1] / 2];
    this.centre = this.centre.map((at, side) => at + (offset[side] / scale[side]) * (1 - this.zoom / zoom));
    this.zoom = zoom;
    this.redraw();
  }

  moveBy(shift) {
    const { scale } = this.view();
    this.centre = this.centre.map((at, side) => at - shift[side] / scale[side]);
    this.redraw();
  }

  key(event) {
    const shift = { ArrowLeft: [60, 0], ArrowRight: [-60, 0], ArrowUp: [0, 60], ArrowDown: [0, -60] }[event.key];
    const factor = { "+": 1.5, "=": 1.5, "-": 1 / 1.5 }[event.key];
    if (event.ctrlKey || event.metaKey || event.altKey || !(shift || factor)) return;
    event.preventDefault();
    if (shift) this.moveBy(shift);
    else this.zoomBy(factor);
  }

  press(event) {
    this.pointers.set(event.pointerId, [event.offsetX, event.offsetY]);
    this.dragged = this.pointers.size > 1;
    this.canvas.setPointerCapture(event.pointerId);
  }

  /** A mouse drags the map. One finger is left to scroll the page, and two move and zoom. */
  move(event) {
    const [from, to] = [this.pointers.get(event.pointerId), [event.offsetX, event.offsetY]];
    if (!from) return this.hover(event);
    const between = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);
    this.dragged ||= between(from, to) > (event.pointerType === "touch" ? 10 : 3);
    if (!this.dragged) return;
    const other = [...this.pointers].find(([id]) => id !== event.pointerId)?.[1];
    if (other) this.zoomBy((between(to, other) + 1) / (between(from, other) + 1), ...other);
    if (other || event.pointerType !== "touch") this.moveBy(to.map((at, side) => (at - from[side]) / this.pointers.size));
    this.pointers.set(event.pointerId, to);
  }

  release(event) {
    const found = this.pointers.delete(event.pointerId) && !this.dragged ? this.under(event) : -1;
    if (found >= 0) this.onSelect(found);
  }

  /** The category whose name is at a point, or else the nearest dot. */
  under({ offsetX, offsetY, pointerType }) {
    const label = this.labels.find((box) => offsetX >= box.left + 3 && offsetX <= box.right - 3 && Math.abs(offsetY - box.middle) <= 7);
    if (label) return label.index;
    let [best, least] = [-1, (pointerType === "touch" ? 24 : 14) ** 2];
    this.project(this.atlas.places).forEach(([x, y], index) => {
      const distance = (x - offsetX) ** 2 + (y - offsetY) ** 2;
      if (distance < least && (!this.matches || this.matches.has(index))) [best, least] = [index, distance];
    });
    return best;
  }

  hover(event) {
    const found = this.under(event);
    this.tip.hidden = found < 0;
    if (found < 0) return;
    const { names, keywords } = this.atlas;
    this.tip.replaceChildren(el("b", {}, own(names[found])), el("div", {}, own(keywords[found].slice(0, 5).join(", "))));
    const { size } = this.view();
    this.tip.style.left = `${Math.max(0, Math.min(event.offsetX + 14, size[0] - 270))}px`;
    this.tip.style.top = `${Math.min(event.offsetY + 14, size[1] - 80)}px`;
  }

  /** Mark a category, and bring it into view if it is outside. */
  select(index) {
    this.selected = index;
    if (index === undefined) return this.redraw();
    const [place] = this.project([this.atlas.places[index]]);
    const { size } = this.view();
    if (place.some((at, side) => at < 0 || at > size[side])) this.centre = this.atlas.places[index];
    this.redraw();
  }

  redraw() {
    if (this.pending) return;
    this.pending = true;
    this.tip.hidden = true;
    requestAnimationFrame(() => {
      this.pending = false;
      this.draw();
    });
  }

  draw() {
    const { atlas, canvas, selected, matches } = this;
    const [width, height] = this.view().size;
    [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    const style = getComputedStyle(canvas);
    const theme = (name) => style.getPropertyValue(name);
    const places = this.project(atlas.places);
    const inside = ([x, y]) => x >= 0 && x <= width && y >= 0 && y <= height;
    const visible = [...places.keys()].filter((index) => inside(places[index]));
    const lit = matches ? visible.filter((index) => matches.has(index)) : visible;
    const ink = (index) => colour(atlas.tops.length ? atlas.top[index] : 0);

    const crowded = lit.length > CROWD;
    const dots = (indices, alpha) => {
      pen.globalAlpha = alpha;
      for (const index of indices) {
        const [x, y] = places[index];
        pen.fillStyle = ink(index);
        if (indices.length > CROWD) pen.fillRect(x - 1, y - 1, 2.5, 2.5);
        else pen.fill(disc(x, y, (width < 500 ? 2 : 3) + 6 * Math.sqrt(atlas.rows[index] / atlas.rows[0])));
      }
      pen.globalAlpha = 1;
    };
    if (matches) dots(visible, 0.1);
    dots(lit, crowded ? 0.35 : 0.8);

    this.labels = [];
    if (selected === undefined) return;
    Object.assign(pen, { strokeStyle: theme("--soft"), globalAlpha: 0.35 });
    pen.beginPath();
    for (const other of atlas.neighbours[selected]) {
      pen.moveTo(...places[selected]);
      pen.lineTo(...places[other]);
    }
    pen.stroke();
    Object.assign(pen, { strokeStyle: theme("--ink"), lineWidth: 2, globalAlpha: 1 });
    pen.stroke(disc(...places[selected], 10));

    const write = labeller(pen, width, style.fontFamily, theme("--card"), this.labels);
    if (inside(places[selected])) write(selected, atlas.leaves[selected], places[selected], theme("--ink"), "700 13px");
    for (const index of lit.slice(0, (width * height) / 7000)) {
      if (index !== selected) write(index, atlas.leaves[index], places[index], theme("--ink"), "12px");
    }
  }
}

function disc(x, y, radius) {
  const path = new Path2D();
  path.arc(x, y, radius, 0, 2 * Math.PI);
  return path;
}

/** Writes a label on the first side of its point where no earlier label is, or not at all. */
function labeller(pen, width, family, halo, taken) {
  return (index, name, [x, y], ink, font) => {
    const letters = [...name];
    const text = letters.length > 32 ? `${letters.slice(0, 31).join("")}…` : name;
    Object.assign(pen, { font: `${font} ${family}`, textBaseline: "middle", lineJoin: "round" });
    const length = pen.measureText(text).width;
    const sides = [[x + 12, y], [x - 12 - length, y], [x - length / 2, y - 16], [x - length / 2, y + 16]];
    const free = sides.find(([left, middle]) => left >= 0 && left + length <= width &&
      taken.every((box) => left > box.right || left + length < box.left || Math.abs(middle - box.middle) > 14));
    if (!free) return;
    taken.push({ index, left: free[0] - 3, right: free[0] + length + 3, middle: free[1] });
    Object.assign(pen, { fillStyle: ink, strokeStyle: halo, lineWidth: 3 });
    pen.strokeText(text, ...free);
    pen.fillText(text, ...free);
  };
}
