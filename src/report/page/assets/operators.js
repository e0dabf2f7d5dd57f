// A step's totals and operators, by themselves or beside those of a pinned step.

const MOST_BARS = 20;

function stepTiles(step, pinned) {
  const tile = (label, value, write, remark) => {
    const [now, then] = [value(step), pinned && value(pinned)];
    const change =
      isPositive(then) &&
      isPositive(now) &&
      (now === then ? "as pinned" : `${times(now / then)} of ${write(then)} pinned`);
    return [label, write(now), [remark, change].filter(isGiven).join("; ") || null];
  };
  const isPredicted = isGiven(step.predicted_s);
  const isWhole = isPredicted && !step.partial;
  const room =
    isGiven(step.fits) &&
    `${step.fits ? "fits in" : "DOES NOT FIT in"} ${bytes(step.device_memory_bytes)}`;
  const atBound = step.rows.filter((row) => !isGiven(row.predicted_s)).length;
  const gaps =
    isPredicted && atBound > 0 && `${atBound} of ${step.rows.length} operators at their bound`;
  return tiles([
    tile(isWhole ? "Predicted time" : "Time, at least", modelledTime, seconds, gaps),
    tile(isWhole ? "Tokens/s" : "Tokens/s, at most", (one) => one.tokens_per_s, plain),
    tile("Memory", (one) => one.memory_bytes, bytes, room),
    tile("Weights", (one) => one.weight_bytes, bytes),
    tile("KV cache", (one) => one.kv_cache_bytes || null, bytes),
    tile("Parameters", (one) => one.params, count),
    tile("Work", (one) => one.flops, flops),
    tile("Traffic", (one) => one.bytes, bytes),
  ]);
}

/** Each row with the `pinned_s` of its namesake. Of several with one name, the nth has the nth. */
function besidePinned(rows, pinned) {
  const namesakes = new Map(groupBy(pinned?.rows ?? [], (row) => row.name));
  return rows.map((row) => ({
    ...row,
    pinned_s: modelledTime(namesakes.get(row.name)?.shift() ?? {}),
  }));
}

function operatorBars(rows, value, write) {
  const bar = (row) => {
    const text = [write(value(row)), percent(row.share)].filter(isGiven).join(" · ");
    return {
      name: row.name,
      op: row.op,
      value: value(row),
      text,
      mark: row.pinned_s,
      tip: () => rowTip(row),
    };
  };
  const longest = [...rows].sort((a, b) => value(b) - value(a)).slice(0, MOST_BARS);
  return [
    bars(longest.map(bar)),
    rows.some((row) => isGiven(row.pinned_s)) &&
      legend([swatch(svg("path", { class: "bar-mark", d: "M0-8V8" })), "pinned"]),
    rows.length > MOST_BARS && paragraph(`The largest ${MOST_BARS} of ${rows.length}.`),
  ];
}

/** The times come first, since a phone shows three columns. */
function operatorTable(rows) {
  const columns = [
    nameColumn("operator"),
    numberColumn("bound", "bound_s", seconds),
    numberColumn("predicted", "predicted_s", seconds),
    numberColumn("share", "share", percent),
    numberColumn("pinned", "pinned_s", seconds),
    numberColumn(
      "speed-up",
      (row) => isGiven(row.pinned_s) && row.pinned_s / modelledTime(row),
      times,
    ),
    textColumn("limit", "limit"),
    textColumn("op", "op"),
    textColumn("format", "format"),
    numberColumn("calls", "calls", String),
    numberColumn("FLOPs", "flops", flops),
    numberColumn("bytes", "bytes", bytes),
    numberColumn("FLOP/B", intensity),
  ];
  return table(columns, rows, rowTip);
}

function amdahlTable(kinds) {
  const columns = [
    textColumn("kind", "kind"),
    numberColumn("share", "share", percent),
    numberColumn("if 2× faster", "speedup_2x", times),
    numberColumn("if 10× faster", "speedup_10x", times),
    numberColumn("if free", "speedup_limit", times),
  ];
  return table(columns, kinds);
}

/** `rows` are those of the step's that are to be shown. */
function timeFigure(step, rows) {
  const meaning = isGiven(step.predicted_s)
    ? "Predicted time by operator"
    : "Bound by operator: real kernels take longer";
  return figure(meaning, operatorBars(rows, modelledTime, seconds));
}

const amdahlFigure = ({ kinds }) =>
  kinds.length > 0 && figure("The step's gain if one kind were faster", amdahlTable(kinds));
const stepNotes = (step) => step.notes.map((note) => paragraph(note));
