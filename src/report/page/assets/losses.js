// An imported profile: its layers, ranked by the time that they lose to their roofs.

/**
 * @typedef {object} Layer
 * @property {string} name
 * @property {string} op
 * @property {string} point
 * @property {number} device
 * @property {number} measured_s
 * @property {number} bound_s
 * @property {{scope: string, rank: number | null, lost_s: number, levels: Level[]}} imported
 *
 * @typedef {{name: string, roof_fraction: number | null}} Level
 */

/** More would be slivers. The table has them all. */
const MOST_LOSS_BARS = 10;

/** @param {Layer[]} layers */
function lossTable(layers) {
  /** @type {(name: string, layer: Layer) => unknown} */
  const nameCell = (name, layer) =>
    isPlotted(layer) && hasRoofs(FIGURES.devices[layer.device])
      ? linkTo({ ...readAddress(), point: layer.point }, wrapping(name))
      : wrapping(name);
  /** @param {string} name */
  const levelColumn = (name) =>
    numberColumn(
      `of ${levelName({ name })}`,
      (/** @type {Layer} */ { imported }) =>
        imported.levels.find((one) => one.name === name)?.roof_fraction,
      percent,
    );
  const columns = [
    numberColumn("rank", (/** @type {Layer} */ layer) => layer.imported.rank, String),
    textColumn("layer", "name", { class: "name", show: nameCell }),
    numberColumn("lost", (/** @type {Layer} */ layer) => layer.imported.lost_s, seconds),
    numberColumn("measured", "measured_s", seconds),
    numberColumn("bound", "bound_s", seconds),
    numberColumn("of roof", "roof_fraction", percent),
    textColumn("limit", "limiting_term"),
    ...["compute", "l1", "l2", "dram"].map(levelColumn),
  ];
  return table(columns, layers, caseTip);
}

/** @param {Layer[]} cases Those of the gate are passed over. */
function lossSection(cases) {
  /** @param {Layer} layer */
  const bar = (layer) => ({
    name: `#${layer.imported.rank} ${shortened(layer.name)}`,
    op: layer.op,
    value: layer.measured_s,
    mark: layer.bound_s,
    text: layer.imported.lost_s ? `loses ${seconds(layer.imported.lost_s)}` : "no loss",
    tip: () => caseTip(layer),
  });
  const ranked = cases
    .filter((layer) => layer.imported?.rank)
    .toSorted((a, b) => Number(a.imported.rank) - Number(b.imported.rank));
  /** @param {Layer} layer */
  const caption = (layer) => `${FIGURES.devices[layer.device].name}: ${layer.imported.scope} times`;
  /** @type {[string, Layer[]][]} */
  const groups = groupBy(ranked, caption);
  const views = groups.map(([name, layers]) => [
    figure(name, bars(layers.slice(0, MOST_LOSS_BARS).map(bar), true)),
    lossTable(layers),
  ]);
  const meaning = paragraph(
    "The cases that lose the most come first. A bar is the time, and a tick the bound.",
  );
  return views.length > 0 && section("losses", "Time lost to the roof", meaning, views);
}
