// The log-log roofline. A row has the `flops`, `bytes` and times of a case or an operator.

const RIDGE_STYLE = { colour: "var(--ink)", shape: "M-2.2 0a2.2 2.2 0 1 0 4.4 0a2.2 2.2 0 1 0-4.4 0Z" };
/** Roofs within this factor would be one line to the eye, so they share a label. */
const SAME_ROOF = 1.02;
const UNIT_LABEL_PX = 170;

const intensity = (row) => row.flops / row.bytes;
const modelledTime = (row) => row.predicted_s ?? row.bound_s;
const hasRoofs = (roofs) => roofs.levels.length > 0 && roofs.units.length > 0;
const isPlotted = (row) => isPositive(intensity(row)) && isPositive(row.measured_s ?? modelledTime(row));
const roofsCaption = (roofs) => `${roofs.name}: ${roofs.is_measured ? "measured" : "datasheet"} roofs`;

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

/** Draws the roofs, and gives what will label them once the points have taken their places. */
function drawRoofs(plot, roofs) {
  const { x, y } = plot;
  const tiers = tiersOf(roofs);
  const labels = [];
  for (const tier of tiers) {
    const { flops_per_s: peak, ridges } = tier[0];
    const names = tier.map((unit) => unit.name).join(", ");
    const ridge = (level, at) => [`ridge with ${level.name}`, `${plain(ridges[at])} FLOP/B`];
    const tip = () => [names, ["peak", rate(peak)], ...roofs.levels.map(ridge)];
    const ends = plot.line([[smallest(ridges), peak], [x.high, peak]], "roof cache", { tip });
    plot.line([[ridges.at(-1), peak], [x.high, peak]], "roof", { isObstacle: false });
    ridges.forEach((at) => plot.marks.append(mark(RIDGE_STYLE, plot.at(at, peak), "ridge", tip)));
    const short = tier.length > 1 ? `${tier[0].name} +${tier.length - 1}` : names;
    const texts = distinct([names, short]).map((words) => `${words} ${rate(peak)}`);
    labels.push(() => plot.labels.along(texts, ...ends, 1));
  }
  [...roofs.levels.entries()].reverse().forEach(([at, level]) => {
    const [top, isMain] = [tiers[0][0], at === roofs.levels.length - 1];
    const start = Math.max(x.low, y.low / level.bytes_per_s);
    const tip = () => [level.name, ["bandwidth", bandwidth(level.bytes_per_s)]];
    const points = [[start, start * level.bytes_per_s], [top.ridges[at], top.flops_per_s]];
    const ends = plot.line(points, isMain ? "roof" : "roof cache", { tip });
    labels.push(() => plot.labels.along(`${level.name} ${bandwidth(level.bytes_per_s)}`, ...ends, 0.3));
  });
  for (const [{ flops_per_s: peak, ridges }] of tiers) {
    labels.push(() => plot.labels.near(`ridge ${plain(ridges.at(-1))}`, plot.at(ridges.at(-1), peak), 12));
  }
  return () => labels.forEach((label) => label());
}

function drawPinned(plot, { roofs, rows }) {
  const { x, y } = plot;
  const [level, [unit]] = [roofs.levels.at(-1), tiersOf(roofs)[0]];
  const start = Math.max(x.low, y.low / level.bytes_per_s);
  const corner = [unit.ridges.at(-1), unit.flops_per_s];
  const tip = () => [`pinned: ${roofs.name}`, [level.name, bandwidth(level.bytes_per_s)], [unit.name, rate(corner[1])]];
  plot.line([[start, start * level.bytes_per_s], corner, [x.high, corner[1]]], "pinned-roof", { tip, isObstacle: false });
  for (const row of rows.filter(isPlotted)) {
    const tip = () => rowTip({ ...row, name: `pinned: ${row.name}` });
    plot.mark([intensity(row), row.flops / modelledTime(row)], styleOfOperator(row.op), "pinned", tip);
  }
}

function drawRow(plot, row) {
  const point = (time) => isPositive(time) && [intensity(row), row.flops / time];
  const [measured, modelled] = [point(row.measured_s), point(modelledTime(row))];
  const [style, tip] = [styleOfOperator(row.op), () => rowTip(row)];
  if (measured && modelled) plot.line([modelled, measured], "link", { colour: style.colour, isObstacle: false });
  if (modelled) plot.mark(modelled, style, isGiven(row.predicted_s) || measured ? "hollow" : "solid", tip);
  if (measured) plot.mark(measured, style, "solid", tip);
}

/** The axes take in `allRows` too, so that a filter does not move them. `pinned` has `roofs` and `rows`. */
function roofline(roofs, rows, allRows = rows, pinned = null) {
  const spanned = [...allRows, ...(pinned?.rows ?? [])].filter(isPlotted);
  const units = [...roofs.units, ...(pinned?.roofs.units ?? [])];
  const [ridges, peaks] = [units.flatMap((unit) => unit.ridges), units.map((unit) => unit.flops_per_s)];
  const xs = [...spanned.map(intensity), smallest(ridges) / 4];
  // Labels need room to the right of the last ridge, and above the highest roof.
  const x = (width) => {
    const share = Math.min(UNIT_LABEL_PX / width, 0.45);
    const end = largest(ridges) * (largest(ridges) / smallest(xs)) ** (share / (1 - share));
    return logAxis("Arithmetic intensity, FLOP/B", [...xs, end], plainTick);
  };
  const rates = spanned.flatMap((row) => [row.measured_s, modelledTime(row)].map((time) => row.flops / time));
  const foot = smallest(xs) * roofs.levels.at(-1).bytes_per_s;
  const y = logAxis("FLOP/s", [...rates, ...peaks, foot, largest(peaks) * 1.6], tickIn(""));
  return chart(x, y, (plot) => {
    if (pinned) drawPinned(plot, pinned);
    const labelRoofs = drawRoofs(plot, roofs);
    rows.filter(isPlotted).forEach((row) => drawRow(plot, row));
    labelRoofs();
  });
}

function rooflineLegend(allRows, isPinned = false) {
  const rows = allRows.filter(isPlotted);
  const has = (test) => rows.some(test) || null;
  const isAtBound = (row) => !isGiven(row.measured_s) && !isGiven(row.predicted_s);
  const solid = [has((row) => isGiven(row.measured_s)) && "measured", has(isAtBound) && "at its bound"];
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
