// Line and scatter charts, in SVG.

const shape = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** Round ticks that span the values, and where a value falls between `from` and `to`. */
function axis(values, { log, integer }, from, to) {
  const warp = log ? Math.log10 : (value) => value;
  let low = warp(values.reduce((a, b) => Math.min(a, b)));
  let high = warp(values.reduce((a, b) => Math.max(a, b)));
  if (low === high) {
    if (low > 0 && !log) low = 0;
    else high += 1;
  }
  const power = 10 ** Math.floor(Math.log10((high - low) / 5));
  let step = [1, 2, 5, 10].map((unit) => unit * power).find((size) => (high - low) / size <= 6);
  if (log || integer) step = Math.max(step, 1);
  const first = Math.floor(low / step + 1e-9), last = Math.ceil(high / step - 1e-9);
  const ticks = Array.from({ length: last - first + 1 }, (_, i) => (first + i) * step);
  return {
    ticks: log ? ticks.map((tick) => 10 ** tick) : ticks,
    at: (value) => from + ((warp(value) / step - first) / (last - first)) * (to - from),
  };
}

/** Each series is `{name, points}`, and a point is `[x, y, what to say on hover]`. */
function chart(series, x, y, joined = true) {
  const narrow = innerWidth < 640;
  const [width, height, left, right, top, bottom] = [narrow ? 340 : 560, 250, 64, narrow ? 312 : 536, 10, 208];
  const points = series.flatMap((one) => one.points);
  const across = axis(points.map((point) => point[0]), x, left, right);
  const up = axis(points.map((point) => point[1]), y, bottom, top);
  const label = (text, x, y, anchor, more) => shape("text", { x, y, "text-anchor": anchor, ...more }, text);
  const svg = shape("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": `${y.title} against ${x.title}` });
  for (const tick of across.ticks) svg.append(label((x.format ?? brief)(tick), across.at(tick), bottom + 18, "middle"));
  for (const tick of up.ticks) {
    svg.append(shape("line", { x1: left, x2: right, y1: up.at(tick), y2: up.at(tick) }));
    svg.append(label((y.format ?? brief)(tick), left - 8, up.at(tick) + 4, "end"));
  }
  svg.append(label(x.title, (left + right) / 2, height - 4, "middle"));
  svg.append(label(y.title, -(top + bottom) / 2, 12, "middle", { transform: "rotate(-90)" }));
  series.forEach((one, index) => {
    const placed = one.points.map(([a, b]) => [across.at(a), up.at(b)]);
    const ink = colour(index);
    if (joined) svg.append(shape("polyline", { points: placed.join(" "), fill: "none", stroke: ink, "stroke-width": 2 }));
    placed.forEach(([cx, cy], i) => {
      const dot = { cx, cy, r: one.radius ?? (joined ? 2 : 3.5), fill: ink, stroke: "transparent", "stroke-width": 8 };
      svg.append(shape("circle", dot, shape("title", {}, one.points[i][2])));
    });
    if (!one.name) return;
    svg.append(shape("circle", { cx: right - 4, cy: top + 14 + 16 * index, r: 4, fill: ink }));
    svg.append(label(one.name, right - 14, top + 18 + 16 * index, "end"));
  });
  return svg;
}
