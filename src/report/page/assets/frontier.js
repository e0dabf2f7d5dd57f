// The page of `plan`: KL divergence against size and time, for plans, labels and formats.

/**
 * @typedef {object} FrontierPoint
 * @property {string} name
 * @property {keyof typeof POINT_KINDS} kind
 * @property {number} weight_bytes
 * @property {number} time_s
 * @property {number} kl_mean
 * @property {number | null} rounded_kl_mean
 * @property {number} top1_agreement
 */

const POINT_KINDS = {
  chosen: ["this plan", styleAt(1)],
  plan: ["other plans", styleAt(0)],
  mix: ["llama.cpp's labels", styleAt(2)],
  format: ["one format", styleAt(3)],
};

/**
 * There is none for fewer than two points.
 * @param {string} caption
 * @param {FrontierPoint[]} all
 * @param {"weight_bytes" | "time_s"} key What the horizontal axis shows.
 * @param {string} title
 * @param {(value: number) => string} tick
 */
function frontierFigure(caption, all, key, title, tick) {
  // A plan that keeps every weight has no divergence, and no place on a logarithmic axis.
  const points = all.filter((point) => isPositive(point.kl_mean) && isPositive(point[key]));
  if (points.length < 2) return null;
  const x = logAxis(title, points.map((point) => point[key]), tick, 1.08);
  const y = logAxis("Mean KL divergence in nats", points.map((point) => point.kl_mean), plainTick);
  /** @param {FrontierPoint} point */
  const place = (point) => [point[key], point.kl_mean];
  const drawn = chart(x, y, (/** @type {any} */ plot) => {
    const plans = points.filter((point) => ["chosen", "plan"].includes(point.kind));
    const line = plans.toSorted((a, b) => a[key] - b[key]).map(place);
    if (line.length > 1) plot.line(line, "series", { colour: COLOURS[0] });
    for (const point of points) {
      plot.mark(place(point), POINT_KINDS[point.kind][1], "solid", () => [
        point.name,
        ["size", bytes(point.weight_bytes)],
        ["time", seconds(point.time_s)],
        ["mean KL", plain(point.kl_mean)],
        ["with 8-bit activations", plain(point.rounded_kl_mean)],
        ["same top token", percent(point.top1_agreement)],
      ]);
    }
    for (const point of points.filter(({ kind }) => kind !== "plan")) {
      plot.labels.near(point.name, plot.at(...place(point)));
    }
  });
  return figure(caption, drawn, legend(...Object.values(POINT_KINDS).map(([text, style]) => markKey(text, style))));
}

/**
 * @param {Record<string, any>} planned
 * @param {string | null} step
 */
function budgetText({ max_kl, max_bytes, max_s }, step) {
  if (isGiven(max_kl)) return `The smallest plan with a mean KL divergence of at most ${max_kl}.`;
  return `The most accurate plan within ${isGiven(max_s) ? `${seconds(max_s)} for ${step}` : bytes(max_bytes)}.`;
}

/** @param {{planned: Record<string, any> & {warnings: string[]}, step: string | null, command: string | null}} figures */
function frontierPage({ planned, step, command }) {
  const points = planned.frontier;
  const counts = Object.entries(planned.matrices_by_format).map(([format, matrices]) => `${matrices} in ${format}`);
  return [
    html("h1", {}, `A plan for ${planned.model}`),
    tiles([
      ["size", bytes(planned.weight_bytes)],
      ["time", seconds(planned.time_s), planned.device],
      ["mean KL", plain(planned.kl_mean), `± ${plain(planned.kl_mean_error)}`],
      ["with 8-bit activations", plain(planned.rounded_kl_mean)],
      ["same top token", percent(planned.top1_agreement)],
      ["perplexity", plain(planned.perplexity), `from ${plain(planned.reference_perplexity)}`],
    ]),
    paragraph(`${budgetText(planned, step)} Its matrices: ${counts.join(", ")}.`),
    planned.warnings.map((warning) => html("p", { class: "warning" }, `Warning: ${warning}`)),
    section(
      "frontier",
      "The frontier",
      paragraph(`Each point was run on ${planned.tokens} tokens that the search did not see.`),
      grid([
        frontierFigure("By size", points, "weight_bytes", "Size of the weights", tickIn("B", undefined)),
        frontierFigure("By time", points, "time_s", "Time of a step", tickIn("s", 0)),
      ]),
      table(
        [
          nameColumn("name"),
          numberColumn("size", "weight_bytes", bytes),
          numberColumn("time", "time_s", seconds),
          numberColumn("mean KL", "kl_mean", plain),
          numberColumn("standard error", "kl_mean_error", plain),
          numberColumn("with 8-bit activations", "rounded_kl_mean", plain),
          numberColumn("same top token", "top1_agreement", percent),
        ],
        points,
      ),
    ),
    command && section("command", "To write it", html("pre", { class: "scrolls", tabindex: 0 }, command)),
  ];
}

fill(MAIN, frontierPage(FIGURES));
drawCharts();
