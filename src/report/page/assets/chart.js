// Axes and a frame. A chart is drawn at the size that it has on the screen, so its text never shrinks.

const MARGINS_PX = { top: 24, right: 14, bottom: 42 };
const TICK_GAP_PX = 7;

/** An axis over the positive ones of `values`, with room of a factor `pad` at each end. */
function logAxis(title, values, write, pad = 1.6) {
  const shown = values.filter(isPositive);
  const [low, high] = shown.length ? [smallest(shown) / pad, largest(shown) * pad] : [1, 10];
  const [first, last] = [Math.floor(Math.log10(low)), Math.ceil(Math.log10(high))];
  const decades = Array.from({ length: Math.min(last - first + 1, 700) }, (_, at) => first + at);
  const within = (digits) =>
    decades
      .flatMap((power) => digits.map((digit) => Number(`${digit}e${power}`)))
      .filter((tick) => tick >= low && tick <= high);
  const fine = [1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 7, 8];
  const narrow = () => (within(fine).length >= 2 ? within(fine) : linearAxis(title, low, high).ticks);
  const ticks = [[1], [1, 2, 5]].map(within).find((some) => some.length >= 3) ?? narrow();
  const share = (value) => (Math.log(value) - Math.log(low)) / (Math.log(high) - Math.log(low));
  return { title, low, high, ticks, write, share };
}

/** `least` is the least step between ticks. */
function linearAxis(title, low, high, write, least = 0) {
  const decade = 10 ** Math.floor(Math.log10((high - low) / 6));
  const round = [1, 2, 5, 10].map((digit) => digit * decade).find((one) => (high - low) / one <= 7);
  const [step, ticks] = [Math.max(round, least), []];
  for (let at = Math.ceil(low / step); at * step <= high; at++) ticks.push(at * step || 0);
  return { title, low, high, ticks, write, share: (value) => (value - low) / (high - low) };
}

/** Every tick, or every second or third, so that neighbours have `room` between them. */
function spacedTicks(axis, length, room) {
  const fit = (ticks) =>
    ticks.slice(1).every((tick, at) => (axis.share(tick) - axis.share(ticks[at])) * length >= room);
  for (let stride = 1; ; stride++) {
    const ticks = axis.ticks.filter((_, at) => at % stride === 0);
    if (fit(ticks)) return ticks;
  }
}

class Plot {
  constructor(width, x, y, aspect) {
    const height = Math.round(Math.min(Math.max(width * aspect, 380), 540));
    const widest = (axis) => largest([0, ...axis.ticks.map((tick) => textWidth(axis.write(tick)))]);
    const [left, right] = [widest(y) + TICK_GAP_PX + 2, width - MARGINS_PX.right];
    const [top, bottom] = [MARGINS_PX.top, height - MARGINS_PX.bottom];
    this.at = (a, b) => [left + x.share(a) * (right - left), bottom - y.share(b) * (bottom - top)];
    Object.assign(this, { x, y, lines: svg("g"), marks: svg("g") });
    this.labels = new Labels({ left, right, top, bottom }, svg("g"));

    const text = (at, anchor, words, kind = "tick") =>
      svg("text", { class: kind, x: at[0], y: at[1], "text-anchor": anchor }, words);
    const rule = (d) => svg("path", { class: "rule", d });
    const columns = spacedTicks(x, right - left, widest(x) + 12).map((tick) => {
      const [[at], words] = [this.at(tick, y.low), x.write(tick)];
      const inside = Math.min(at, width - textWidth(words) / 2);
      return [rule(`M${at} ${top}V${bottom}`), text([inside, bottom + 13], "middle", words)];
    });
    const rows = spacedTicks(y, bottom - top, 22).map((tick) => {
      const [, at] = this.at(x.low, tick);
      return [
        rule(`M${left} ${at}H${right}`),
        text([left - TICK_GAP_PX, at], "end", y.write(tick)),
      ];
    });
    this.root = svg(
      "svg",
      {
        viewBox: `0 0 ${width} ${height}`,
        role: "group",
        "aria-label": `${y.title} against ${x.title}`,
      },
      columns,
      rows,
      svg("path", { class: "axis", d: `M${left} ${top}V${bottom}H${right}` }),
      text([(left + right) / 2, height - 9], "middle", x.title, "title"),
      text([0, 8], "start", y.title, "title"),
      this.lines,
      this.marks,
      this.labels.layer,
    );
  }

  /** Through `points`, which are in the axes' units. It gives them back as pixels. */
  line(points, kind, { colour, tip, point, isObstacle = true } = {}) {
    const pixels = points.map((one) => this.at(...one));
    const d = `M${pixels.join("L")}`;
    this.lines.append(svg("path", { class: kind, d, style: colour && `stroke:${colour}` }));
    if (tip) this.lines.append(svg("path", { class: "handle", d, tip, "data-point": point }));
    if (isObstacle) pixels.slice(1).forEach((to, at) => this.labels.avoidLine(pixels[at], to));
    return pixels;
  }

  mark(point, style, look, tip) {
    const at = this.at(...point);
    this.marks.append(mark(style, at, look, tip));
    this.labels.avoid(at);
    return at;
  }
}

const DRAWINGS = new WeakMap();

/**
 * `draw` is given a Plot whenever the chart's width changes, and may give back a note to go under
 * it. `x` may be a function of that width.
 */
function chart(x, y, draw, aspect = 0.62) {
  const holder = html("div", { class: "chart", ...walkable("The points of a chart") });
  let drawnAt = 0;
  DRAWINGS.set(holder, () => {
    if (holder.clientWidth === drawnAt || !holder.clientWidth) return;
    drawnAt = holder.clientWidth;
    const plot = new Plot(drawnAt, typeof x === "function" ? x(drawnAt) : x, y, aspect);
    fill(holder, plot.root, draw(plot));
  });
  return holder;
}

/** To be called once new charts are in the page. */
function drawCharts() {
  // Twice, since their heights can bring a scroll bar that narrows them.
  for (const _ of [1, 2]) document.querySelectorAll(".chart").forEach((one) => DRAWINGS.get(one)());
  showChosenTip();
}

addEventListener("resize", drawCharts);
addEventListener("beforeprint", drawCharts);
