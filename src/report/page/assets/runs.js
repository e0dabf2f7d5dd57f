// Runs of the gate: predictions against times, time by operator, and verdicts.

const isCompared = (row) => isPositive(row.predicted_s) && isPositive(row.measured_s);

function drawCompared(plot, rows, point) {
  for (const row of rows) {
    const at = plot.mark(point(row), styleOfOperator(row.op), "solid", () => caseTip(row));
    if (row.verdict === "fail")
      plot.lines.append(svg("circle", { class: "failed", cx: at[0], cy: at[1], r: 9 }));
  }
}

const caseTip = (row) => [
  ...rowTip(row),
  ["device", FIGURES.devices[row.device].name],
];

function parityChart(rows, tolerance) {
  const all = rows.flatMap((row) => [row.predicted_s, row.measured_s]);
  const [x, y] = ["Predicted time", "Measured time"].map((title) =>
    logAxis(title, all, tickIn("s", 0)),
  );
  const framed = (time) => Math.min(Math.max(time, x.low), x.high);
  // The ends of measured = factor * predicted, within the frame.
  const edge = (factor) => {
    const ends = [Math.max(x.low, x.low / factor), Math.min(x.high, x.high / factor)];
    return ends.map((time) => [time, time * factor].map(framed));
  };
  const [above, below] = [edge(1 + tolerance), edge(Math.max(1 - tolerance, x.low / x.high))];
  const band = [[x.low, y.low], ...above, [x.high, y.high], ...below.reverse()];
  return chart(
    x,
    y,
    (plot) => {
      plot.line(band, "band", { isObstacle: false });
      plot.line(edge(1), "guide");
      drawCompared(plot, rows, (row) => [row.predicted_s, row.measured_s]);
    },
    0.75,
  );
}

/** Over several decades the band is a sliver, so this chart turns it level and widens it. */
function errorChart(rows, tolerance) {
  const errors = [...rows.map((row) => row.error), -1.3 * tolerance, 1.3 * tolerance, 0.01];
  const x = logAxis(
    "Predicted time",
    rows.map((row) => row.predicted_s),
    tickIn("s", 0),
  );
  const y = linearAxis(
    "Measured over predicted",
    smallest(errors) * 1.1,
    largest(errors) * 1.1,
    (share) => `${share > 0 ? "+" : ""}${plain(share * 100)}%`,
  );
  return chart(
    x,
    y,
    (plot) => {
      const band = [
        [x.low, tolerance],
        [x.high, tolerance],
        [x.high, -tolerance],
        [x.low, -tolerance],
      ];
      plot.line(band, "band", { isObstacle: false });
      plot.line(
        [
          [x.low, 0],
          [x.high, 0],
        ],
        "guide",
      );
      drawCompared(plot, rows, (row) => [row.predicted_s, row.error]);
    },
    0.75,
  );
}

function accuracySection(cases) {
  const toleranceOf = (row) =>
    FIGURES.runs.find((run) => run.devices.includes(row.device)).tolerance;
  const views = groupBy(cases.filter(isCompared), toleranceOf).map(([tolerance, rows]) => {
    const within = rows.filter((row) => Math.abs(row.error) <= tolerance).length;
    const band = `within ${plain(tolerance * 100)}%`;
    return [
      grid([
        figure("Times", parityChart(rows, tolerance)),
        figure("Errors", errorChart(rows, tolerance)),
      ]),
      legend(...operatorKeys(rows)),
      legend(
        [
          swatch(svg("path", { class: "band", d: "M-9-5H9V5H-9Z" })),
          `${band}: ${within} of ${rows.length}`,
        ],
        rows.some((row) => row.verdict === "fail") && failedKey(),
      ),
    ];
  });
  return views.length > 0 && section("accuracy", "Predicted against measured", views);
}

function caseTimeSection(cases) {
  // A step's time is that of its operators over again.
  const timed = cases.filter((row) => isCompared(row) && row.op !== "step");
  const bar = ([op, rows]) => {
    const [measured, predicted] = ["measured_s", "predicted_s"].map((key) =>
      sum(rows.map(getter(key))),
    );
    const tip = () => [
      op,
      ["cases", rows.length],
      ["measured", seconds(measured)],
      ["predicted", seconds(predicted)],
    ];
    return {
      name: `${op} (${rows.length})`,
      op,
      value: measured,
      mark: predicted,
      text: seconds(measured),
      tip,
    };
  };
  const figures = groupBy(timed, getter("device")).map(([device, rows]) =>
    figure(FIGURES.devices[device].name, bars(groupBy(rows, getter("op")).map(bar))),
  );
  const meaning = paragraph(
    "The measured time of one call of each case, summed. The tick is the predicted sum.",
  );
  return figures.length > 0 && section("time", "Time by operator", meaning, grid(figures));
}

function verdictSection(cases) {
  const columns = [
    verdictColumn,
    nameColumn("case"),
    distinct(cases.map(getter("device"))).length > 1 &&
      FIGURES.runs.length > 1 &&
      textColumn("device", (row) => FIGURES.devices[row.device].name),
    numberColumn("error", "error", signedPercent),
    numberColumn("predicted", "predicted_s", seconds),
    numberColumn("measured", "measured_s", seconds),
    numberColumn("of roof", "roof_fraction", percent),
    numberColumn("mean KL", "kl_mean", plain),
    numberColumn("KL budget", "kl_budget", plain),
    numberColumn("lost", (row) => row.imported?.lost_s, seconds),
    numberColumn("baseline", (row) => row.imported?.baseline_s, seconds),
    textColumn("unit", "unit"),
    textColumn("limit", "limiting_term"),
    textColumn("reason", "reason", { class: "prose" }),
    textColumn("why no bound", (row) => row.imported?.no_bound, { class: "prose" }),
  ];
  const rank = (row) => VERDICT_ORDER.indexOf(row.verdict);
  const worstFirst = [...cases].sort((a, b) => rank(a) - rank(b));
  return cases.length > 0 && section("verdicts", "Verdicts", table(columns, worstFirst, caseTip));
}
