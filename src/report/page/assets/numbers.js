// Figures as text, as the terminal has them. A missing figure stays missing.

const PREFIXES = ["n", "µ", "m", "", "k", "M", "G", "T", "P", "E"];
const PLAIN = PREFIXES.indexOf("");

const isPositive = (value) => Number.isFinite(value) && value > 0;
const ifNumber = (write) => (value) => (Number.isFinite(value) ? write(value) : null);

/** Three digits as a number and a decimal prefix, which goes no higher than `mostThousands`. */
function scaled(value, mostThousands = PREFIXES.length - 1 - PLAIN) {
  // Rounded first, so that 999.7 µs becomes 1.00 ms.
  const rounded = Number(value.toPrecision(3));
  const exponent = rounded === 0 ? 0 : Math.floor(Math.log10(Math.abs(rounded)) + 1e-9);
  const thousands = Math.min(Math.max(Math.floor(exponent / 3), -PLAIN), mostThousands);
  const decimals = rounded === 0 ? 0 : Math.min(Math.max(2 - exponent + 3 * thousands, 0), 3);
  return [(rounded / 1000 ** thousands).toFixed(decimals), PREFIXES[thousands + PLAIN]];
}

const inUnit = (unit, most) => ifNumber((value) => scaled(value, most).join(" ") + unit);
const seconds = inUnit("s", 0);
const bytes = inUnit("B");
const flops = inUnit("FLOP");
const bandwidth = inUnit("B/s");
const rate = inUnit("FLOP/s");
const count = inUnit("");

const plain = ifNumber((value) =>
  value !== 0 && Math.abs(value) < 1e-3
    ? value.toExponential(1)
    : Number(value.toPrecision(3)).toLocaleString("en-US", { maximumSignificantDigits: 3 }),
);
const times = ifNumber((ratio) => `${ratio < 0.1 ? plain(ratio) : ratio.toFixed(2)}×`);
const percent = ifNumber((share) => `${(share * 100).toFixed(1)}%`);
const signedPercent = ifNumber((share) => (share < 0 ? "" : "+") + percent(share));

/** For the round values of an axis: `10 µs`, not `10.0 µs`. */
const tickIn = (unit, most) => (value) => {
  const [number, prefix] = scaled(value, most);
  return `${Number(number)} ${prefix}${unit}`;
};
const plainTick = (value) => plain(value).replace(".0e", "e");
