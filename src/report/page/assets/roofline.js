// The log-log roofline. A row has the `flops`, `bytes` and times of a case or an operator.

const RIDGE_STYLE = {
  colour: "var(--ink)",
  shape: "M-2.2 0a2.2 2.2 0 1 0 4.4 0a2.2 2.2 0 1 0-4.4 0Z",
};
const RIDGE_RADIUS_PX = 3;
/** Roofs within this factor would be one line to the eye, so they share a label. */
const SAME_ROOF = 1.02;
const UNIT_LABEL_PX = 170;

const intensity = (row) => row.flops / row.bytes;
const modelledTime = (row) => row.predicted_s ?? row.bound_s;
const hasRoofs = (roofs) => roofs.levels.length > 0 && roofs.units.length > 0;
const isPlotted = (row) =>
  isPositive(intensity(row)) && isPositive(row.measured_s ?? modelledTime(row));
const roofsCaption = (roofs) =>
  `${roofs.name}: ${roofs.is_measured ? "measured" : "datasheet"} roofs`;

function rowTip(row) {
  const withRate = (time) => isGiven(time) && `${seconds(time)}, ${rate(row.flops / time)}`;
  return [
    row.name,
    ["workload", row.workload],
    ["calls", row.calls],
    ["work", `${flops(row.flops)} on ${bytes(row.bytes)}`],
    ["FLOP/B", plain(intensity(row))],
    ["bound", withRate(row.bound_s)],
    ["predicted", withRate(row.predicted_s)],
    ["measured", withRate(row.measured_s)],
    ["error", signedPercent(row.error)],
    ["of the roof", percent(row.roof_fraction)],
    ["in the baseline", percent(row.baseline_roof_fraction)],
    ["floor", percent(row.floor)],
    ["of the step", percent(row.share)],
    ["kernel", row.variant],
    ["unit", row.unit],
    ["limit", row.limit ?? row.limiting_term],
    ["verdict", row.verdict],
    ["reason", row.reason],
  ];
}

/** The units from the fastest down, those with the same peak together. */
function tiersOf(roofs) {
  const tiers = [];
  for (const unit of [...roofs.units].sort((a, b) => b.flops_per_s - a.flops_per_s)) {
    if (tiers.at(-1)?.[0].flops_per_s < unit.flops_per_s * SAME_ROOF) tiers.at(-1).push(unit);
    else tiers.push([unit]);
  }
  return tiers;
}

/** In a sans-serif face `l1` reads as `I1`. */
const levelName = (level) => level.name.replace(/^l(?=\d)/, "L");

/** Draws the units' roofs, and gives a label for each. */
function drawUnits(plot, roofs) {
  return tiersOf(roofs).map((tier) => {
    const { flops_per_s: peak, ridges } = tier[0];
    const names = tier.map((unit) => unit.name).join(", ");
    const ridge = (level, at) => [`ridge with ${levelName(level)}`, `${plain(ridges[at])} FLOP/B`];
    const tip = () => [names, ["peak", rate(peak)], ...roofs.levels.map(ridge)];
    const ends = plot.line(
      [
        [smallest(ridges), peak],
        [plot.x.high, peak],
      ],
      "roof cache",
      { tip },
    );
    plot.line(
      [
        [ridges.at(-1), peak],
        [plot.x.high, peak],
      ],
      "roof",
      { isObstacle: false },
    );
    for (const at of ridges.map((ridge) => plot.at(ridge, peak))) {
      plot.marks.append(mark(RIDGE_STYLE, at, "ridge", tip));
      plot.labels.avoid(at, RIDGE_RADIUS_PX);
    }
    const short = tier.length > 1 ? `${tier[0].name} +${tier.length - 1}` : names;
    return { wordings: [`${names} ${rate(peak)}`, short], ends, kind: "roof", wanted: 1 };
  });
}

/** Where a level's roof enters the frame, and where it meets a unit's. */
function slope({ x, y }, level, ridge, unit) {
  const start = Math.max(x.low, y.low / level.bytes_per_s);
  return [
    [start, start * level.bytes_per_s],
    [ridge, unit.flops_per_s],
  ];
}

/** The same for the levels, main memory first. */
function drawLevels(plot, roofs) {
  const [[top]] = tiersOf(roofs);
  const draw = (level, at) => {
    const [name, figure] = [levelName(level), bandwidth(level.bytes_per_s)];
    const kind = level === roofs.levels.at(-1) ? "roof" : "roof cache";
    const ends = plot.line(slope(plot, level, top.ridges[at], top), kind, {
      tip: () => [name, ["bandwidth", figure]],
    });
    return { wordings: [`${name} ${figure}`, name], ends, kind, wanted: 0.3 };
  };
  return roofs.levels.map(draw).reverse();
}

/** It lies too near main memory's roof for a label, so this gives its key. */
function drawReads(plot, roofs) {
  const [bytes_per_s, [[top]]] = [roofs.reads_bytes_per_s, tiersOf(roofs)];
  if (!isGiven(bytes_per_s)) return null;
  const ends = slope(plot, { bytes_per_s }, top.flops_per_s / bytes_per_s, top);
  const [name, figure] = ["dram, reads alone", bandwidth(bytes_per_s)];
  plot.line(ends, "roof reads", { tip: () => [name, ["bandwidth", figure]] });
  return lineKey(`${name} ${figure}`, "roof reads");
}

/** What has no room in the chart is in the legend that this gives, with `otherKey`. */
function labelRoofs(plot, roofs, labels, otherKey) {
  const isCut = ({ wordings, ends, wanted }) =>
    plot.labels.along(wordings, ...ends, wanted) !== wordings[0];
  const cut = labels
    .filter(isCut)
    .map(({ wordings, kind }) => lineKey(html("span", { class: "roof-name" }, wordings[0]), kind));
  for (const [{ flops_per_s: peak, ridges }] of tiersOf(roofs)) {
    plot.labels.near(`ridge ${plain(ridges.at(-1))}`, plot.at(ridges.at(-1), peak), 12);
  }
  return (cut.length > 0 || isGiven(otherKey)) && legend(...cut, otherKey);
}

function drawPinned(plot, { roofs, rows }) {
  const [level, [unit]] = [roofs.levels.at(-1), tiersOf(roofs)[0]];
  const line = [...slope(plot, level, unit.ridges.at(-1), unit), [plot.x.high, unit.flops_per_s]];
  const tip = () => [
    `pinned: ${roofs.name}`,
    [level.name, bandwidth(level.bytes_per_s)],
    [unit.name, rate(unit.flops_per_s)],
  ];
  plot.line(line, "pinned-roof", { tip });
  for (const row of rows.filter(isPlotted)) {
    const tip = () => rowTip({ ...row, name: `pinned: ${row.name}` });
    plot.mark(
      [intensity(row), row.flops / modelledTime(row)],
      styleOfOperator(row.op),
      "pinned",
      tip,
    );
  }
}

function drawRow(plot, row) {
  const point = (time) => isPositive(time) && [intensity(row), row.flops / time];
  const [measured, modelled] = [point(row.measured_s), point(modelledTime(row))];
  const [style, tip] = [styleOfOperator(row.op), () => rowTip(row)];
  if (measured && modelled)
    plot.line([modelled, measured], "link", { colour: style.colour, isObstacle: false });
  if (modelled)
    plot.mark(modelled, style, isGiven(row.predicted_s) || measured ? "hollow" : "solid", tip);
  if (measured) plot.mark(measured, style, "solid", tip);
}

/** The axes take in `allRows` too, so that a filter does not move them. `pinned` has `roofs` and `rows`. */
function roofline(roofs, rows, allRows = rows, pinned = null) {
  const spanned = [...allRows, ...(pinned?.rows ?? [])].filter(isPlotted);
  const units = [...roofs.units, ...(pinned?.roofs.units ?? [])];
  const [ridges, peaks] = [
    units.flatMap((unit) => unit.ridges),
    units.map((unit) => unit.flops_per_s),
  ];
  const xs = [...spanned.map(intensity), smallest(ridges) / 4];
  // The units' labels need room to the right of the last ridge, and what can be spared of the last point.
  const x = (width) => {
    const past = (last, pixels) => {
      const share = Math.min(pixels / width, 0.45);
      return last * (last / smallest(xs)) ** (share / (1 - share));
    };
    const ends = [
      past(largest(ridges), UNIT_LABEL_PX),
      past(largest(xs), Math.min(width / 7, UNIT_LABEL_PX)),
    ];
    return logAxis("Arithmetic intensity, FLOP/B", [...xs, ...ends], plainTick);
  };
  const rates = spanned.flatMap((row) =>
    [row.measured_s, modelledTime(row)].map((time) => row.flops / time),
  );
  const foot = smallest(xs) * roofs.levels.at(-1).bytes_per_s;
  const y = logAxis("FLOP/s", [...rates, ...peaks, foot, largest(peaks) * 1.6], tickIn(""));
  return chart(
    x,
    y,
    (plot) => {
      if (pinned) drawPinned(plot, pinned);
      const labels = [...drawUnits(plot, roofs), ...drawLevels(plot, roofs)];
      const readsKey = drawReads(plot, roofs);
      rows.filter(isPlotted).forEach((row) => drawRow(plot, row));
      return labelRoofs(plot, roofs, labels, readsKey);
    },
    0.72,
  );
}

function rooflineLegend(allRows, isPinned = false) {
  const rows = allRows.filter(isPlotted);
  const has = (test) => rows.some(test) || null;
  const isAtBound = (row) => !isGiven(row.measured_s) && !isGiven(row.predicted_s);
  const solid = [
    has((row) => isGiven(row.measured_s)) && "measured",
    has(isAtBound) && "at its bound",
  ];
  const unplotted = allRows.length - rows.length;
  return [
    legend(...operatorKeys(rows)),
    legend(
      solid.some(isGiven) && markKey(solid.filter(isGiven).join(", or "), NEUTRAL),
      has((row) => isGiven(row.predicted_s)) && markKey("predicted", NEUTRAL, "hollow"),
      markKey("ridge point", RIDGE_STYLE, "ridge"),
      isPinned && markKey("pinned", NEUTRAL, "pinned"),
      isPinned && lineKey("pinned roof", "pinned-roof"),
      unplotted > 0 && `${unplotted} not shown, having no FLOPs or no time`,
    ),
  ];
}
