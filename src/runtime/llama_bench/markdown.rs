//! The default output: tables of rounded figures, each followed by a line that names the build.

use super::Test;
use super::fields::{Fields, plain_number};
use crate::error::{Error, Result};
use crate::runtime::timings::check_time;
use crate::text::counted;
use crate::units::Seconds;

/// Each heading that differs from its key in JSON.
const KEYS: [(&str, &str); 17] = [
    ("model", "model_type"),
    ("backend", "backends"),
    ("ngl", "n_gpu_layers"),
    ("threads", "n_threads"),
    ("fa", "flash_attn"),
    ("sm", "split_mode"),
    ("nkvo", "no_kv_offload"),
    ("mmap", "use_mmap"),
    ("mmq", "mul_mat_q"),
    ("lm", "load_mode"),
    ("embd", "embeddings"),
    ("nopo", "no_op_offload"),
    ("noh", "no_host"),
    ("dev", "devices"),
    ("ts", "tensor_split"),
    ("ot", "tensor_buft_overrides"),
    ("fitt", "fit_target"),
];
const SIZE_UNITS: [(&str, f64); 2] = [("MiB", (1 << 20) as f64), ("GiB", (1 << 30) as f64)];
const COUNT_UNITS: [(&str, f64); 2] = [("M", 1e6), ("B", 1e9)];

pub(super) fn is_in(text: &str) -> bool {
    text.lines().any(|line| is_header(&cells_of(line)))
}

pub(super) fn read(text: &str) -> Result<Vec<Test>> {
    let (mut tests, mut header) = (Vec::<Test>::new(), Vec::new());
    for (line, text) in (1..).zip(text.lines()) {
        let cells = cells_of(text);
        if is_header(&cells) {
            header = cells.iter().map(|heading| heading.to_lowercase()).collect();
        } else if let Some(build) = text.trim().strip_prefix("build: ") {
            let own = tests.iter_mut().rev().take_while(|test| test.build.is_none());
            own.for_each(|test| test.build = Some(build.to_owned()));
        } else if is_row(text, &cells, &header) {
            let named = named(&header, &cells).map_err(|e| e.context(format!("line {line}")))?;
            let test = Fields::new(line, named, &plain_number).into_test(Vec::new())?;
            tests.push(Test { is_rounded: true, ..test });
        }
    }
    Ok(tests)
}

/// Those between two bars, so a line that is cut short lacks its last.
fn cells_of(line: &str) -> Vec<&str> {
    let inner = line.split_once('|').and_then(|(_, rest)| rest.rsplit_once('|'));
    inner.iter().flat_map(|(cells, _)| cells.split('|')).map(str::trim).collect()
}

fn is_header(cells: &[&str]) -> bool {
    let has = |name: &&str| cells.iter().any(|cell| cell.eq_ignore_ascii_case(name));
    ["model", "test", "t/s"].iter().all(has)
}

/// Some backends log tables of their own between the header and the rows.
fn is_row(line: &str, cells: &[&str], header: &[String]) -> bool {
    let has_units = |cell: &&str| scaled(cell, &SIZE_UNITS).is_ok();
    let is_test = |cell: &&str| tokens(cell).is_some();
    let is_ours =
        cells.iter().any(is_test) || (line.starts_with('|') && cells.iter().any(has_units));
    !header.is_empty() && is_ours
}

/// The row as JSON would have it.
fn named(header: &[String], cells: &[&str]) -> Result<Vec<(String, String)>> {
    if cells.len() != header.len() {
        let (own, all) = (cells.len(), header.len());
        return Err(Error::input(format!(
            "has {}, and the header has {all}",
            counted(own, "cell")
        )));
    }
    let cell = |name| header.iter().position(|own| own == name).map_or("", |at| cells[at]);
    let [n_prompt, n_gen, n_depth] = tokens(cell("test")).ok_or_else(|| {
        let examples = "`pp512`, `tg128` or `pp512+tg128 @ d512`";
        Error::input(format!("test: `{:.40}` is no test such as {examples}", cell("test")))
    })?;
    let (time_s, rate, deviation) =
        time(cell("t/s"), n_prompt + n_gen).map_err(|error| error.context("t/s"))?;
    let mut numbers = vec![
        ("n_prompt", n_prompt),
        ("n_gen", n_gen),
        ("n_depth", n_depth),
        ("avg_ns", time_s * 1e9),
        ("avg_ts", rate),
        ("stddev_ts", deviation),
    ];
    let mut named = Vec::new();
    for (heading, cell) in header.iter().zip(cells) {
        let scaled = |units| scaled(cell, units).map_err(|error| error.context(heading));
        match heading.as_str() {
            "test" | "t/s" => {}
            "size" => numbers.push(("model_size", scaled(&SIZE_UNITS)?)),
            "params" => numbers.push(("model_n_params", scaled(&COUNT_UNITS)?)),
            other => {
                let key = KEYS.iter().find(|(own, _)| *own == other).map_or(other, |(_, key)| key);
                named.push((key.to_owned(), (*cell).to_owned()));
            }
        }
    }
    named.extend(numbers.iter().map(|(key, number)| ((*key).to_owned(), number.to_string())));
    Ok(named)
}

/// The prompt, the generated tokens and the depth. Builds of 2023 wrote `pp 512`.
fn tokens(cell: &str) -> Option<[f64; 3]> {
    let (text, mut counts) = (cell.replace(char::is_whitespace, "").to_lowercase(), [0.0; 3]);
    for part in text.split(['+', '@']) {
        let mut kinds = ["pp", "tg", "d"].iter().enumerate();
        let (at, digits) = kinds.find_map(|(at, kind)| Some((at, part.strip_prefix(kind)?)))?;
        counts[at] = f64::from(digits.parse::<u32>().ok()?);
    }
    (counts[0] + counts[1] > 0.0).then_some(counts)
}

/// The seconds, and the rate with its deviation. A console in another code page garbles the `±`.
fn time(cell: &str, tokens: f64) -> Result<(f64, f64, f64)> {
    let words = Vec::from_iter(cell.split(|c: char| c.is_whitespace() || c == '±'));
    let words = Vec::from_iter(words.into_iter().filter(|word| !word.is_empty()));
    let rate = plain_number(words.first().unwrap_or(&""))?;
    let deviation = words.iter().skip(1).next_back().map_or(Ok(0.0), |last| plain_number(last))?;
    check_time(Seconds::new(tokens / rate), format_args!("{tokens} tokens at `{cell:.40}`"))?;
    Ok((tokens / rate, rate, deviation))
}

fn scaled(cell: &str, units: &[(&str, f64); 2]) -> Result<f64> {
    let found = units.iter().find_map(|(unit, scale)| Some((cell.strip_suffix(unit)?, scale)));
    let (number, scale) = found.ok_or_else(|| {
        Error::input(format!("`{cell:.40}` is in neither {} nor {}", units[0].0, units[1].0))
    })?;
    Ok((plain_number(number)? * scale).round())
}
