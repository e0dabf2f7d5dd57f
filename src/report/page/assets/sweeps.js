// The two sweeps: speed-up against error by format, and the sparsity crossover.

const timesTick = (ratio) => `${plainTick(ratio)}×`;
const SPEEDUP_COLUMNS = [
  numberColumn("time", "measured_s", seconds),
  numberColumn("roofline", "bound_speedup", times),
  numberColumn("predicted", "predicted_speedup", times),
  numberColumn("measured", "measured_speedup", times),
];

const speedupTip = (heading, row) => [
  heading,
  ["workload", row.workload],
  ["time", seconds(row.measured_s)],
  ["roofline speed-up", times(row.bound_speedup)],
  ["predicted speed-up", times(row.predicted_speedup)],
  ["measured speed-up", times(row.measured_speedup)],
  ["output error", plain(row.output_error)],
  ["limit", row.limit],
  ["verdict", row.verdict],
];

const LIMITS = ["memory", "decoding", "compute", "launch"];
const styleOfLimit = (limit) => (LIMITS.includes(limit) ? styleAt(LIMITS.indexOf(limit)) : NEUTRAL);

function precisionChart(rows) {
  const speedups = rows.flatMap((row) => [row.measured_speedup, row.predicted_speedup]);
  const x = logAxis("Output error, RMS over RMS", rows.map(getter("output_error")), plainTick, 4);
  const y = logAxis("Speed-up over f16", [...speedups, 1], timesTick, 1.3);
  return chart(
    x,
    y,
    (plot) => {
      plot.line(
        [
          [x.low, 1],
          [x.high, 1],
        ],
        "guide",
      );
      const places = rows.map((row) => {
        const [style, tip] = [styleOfLimit(row.limit), () => speedupTip(row.format, row)];
        const [predicted, measured] = [row.predicted_speedup, row.measured_speedup].map((one) => [
          row.output_error,
          one,
        ]);
        plot.line([predicted, measured], "link", { colour: style.colour });
        plot.mark(predicted, style, "hollow", tip);
        return plot.mark(measured, style, "solid", tip);
      });
      rows.forEach((row, at) => plot.labels.near(row.format, places[at]));
    },
    1.2,
  );
}

function precisionView({ device, rows }) {
  const timed = rows.filter(
    (row) => isPositive(row.measured_speedup) && isPositive(row.predicted_speedup),
  );
  const plotted = timed.filter((row) => isPositive(row.output_error));
  const bar = (row) => ({
    name: row.format,
    op: operatorOf(row),
    value: row.measured_speedup,
    mark: row.predicted_speedup,
    text: times(row.measured_speedup),
    tip: () => speedupTip(row.format, row),
  });
  const limits = distinct(plotted.map(getter("limit"))).map((one) =>
    markKey(`limited by ${one}`, styleOfLimit(one)),
  );
  const exact = timed.filter((row) => row.output_error === 0).map(getter("format"));
  const keys = legend(
    ...limits,
    markKey("predicted", NEUTRAL, "hollow"),
    exact.length > 0 && `Not shown, having no error: ${exact.join(", ")}`,
  );
  const columns = [
    textColumn("format", "format"),
    numberColumn("bytes", "bytes", bytes),
    ...SPEEDUP_COLUMNS,
    numberColumn("output error", "output_error"),
    textColumn("limit", "limit"),
    verdictColumn,
  ];
  return [
    html("h3", {}, `${rows[0].workload.split(",format=")[0]} on ${FIGURES.devices[device].name}`),
    grid([
      plotted.length > 0 && figure("Up and to the left is better", precisionChart(plotted), keys),
      timed.length > 0 &&
        figure("Measured speed-up over f16; the tick is the prediction", bars(timed.map(bar))),
    ]),
    table(columns, rows),
  ];
}

const SPARSITY_SERIES = [
  { name: "roofline", key: "bound_speedup", style: styleAt(2), kind: "series dotted" },
  {
    name: "predicted",
    key: "predicted_speedup",
    style: styleAt(1),
    kind: "series dashed",
    look: "hollow",
  },
  { name: "measured", key: "measured_speedup", style: styleAt(0), kind: "series", look: "solid" },
];

function sparsityChart(sweep) {
  const speedups = sweep.rows.flatMap((row) => SPARSITY_SERIES.map(({ key }) => row[key]));
  const x = linearAxis("Sparsity", -0.02, 1.02, plain);
  const y = logAxis("Speed-up over the dense product", [...speedups, 1], timesTick, 1.5);
  return chart(x, y, (plot) => {
    const level = plot.line(
      [
        [x.low, 1],
        [x.high, 1],
      ],
      "guide",
    );
    for (const { key, style, kind, look } of SPARSITY_SERIES) {
      const rows = sweep.rows.filter((row) => isPositive(row[key]));
      if (rows.length)
        plot.line(
          rows.map((row) => [row.sparsity, row[key]]),
          kind,
          { colour: style.colour },
        );
      for (const row of look ? rows : []) {
        plot.mark([row.sparsity, row[key]], style, look, () =>
          speedupTip(`sparsity ${row.sparsity}`, row),
        );
      }
    }
    const crossings = SPARSITY_SERIES.filter(({ name }) => isGiven(sweep[`${name}_crossover`])).map(
      (series) => {
        const at = sweep[`${series.name}_crossover`];
        const ends = plot.line(
          [
            [at, y.low],
            [at, 1],
          ],
          `${series.kind} crossover`,
          { colour: series.style.colour },
        );
        return [`${series.name} ${at.toFixed(2)}`, between(...ends, 0.4)];
      },
    );
    // The two lines are often close, so each is named on its outer side.
    crossings
      .sort(([, a], [, b]) => a[0] - b[0])
      .forEach((crossing, at) => plot.labels.beside(...crossing, at === 0 ? -1 : 1));
    plot.labels.along("dense", ...level, 1);
  });
}

function sparsityView(sweep) {
  const { size, format, rows, dense, findings } = sweep;
  const key = ({ name, style, kind, look }) =>
    look ? markKey(name, style, look) : lineKey(name, kind, style.colour);
  return [
    html("h3", {}, `${size}×${size}×${size} in ${format} on ${FIGURES.devices[sweep.device].name}`),
    paragraph(`Predicted crossover: ${findings[0]}. Measured crossover: ${findings[1]}.`),
    grid([
      figure("spmm against gemm", sparsityChart(sweep), legend(...SPARSITY_SERIES.map(key))),
      figure(
        `The dense product takes ${seconds(dense.measured_s) ?? "an unknown time"}`,
        table([numberColumn("sparsity", "sparsity"), ...SPEEDUP_COLUMNS, verdictColumn], rows),
      ),
    ]),
  ];
}
