//! Typed quantities. Counts are exact integers; times and rates are floats in SI base units.

use std::fmt;
use std::ops::Div;

use serde::{Deserialize, Serialize};

macro_rules! count {
    ($(#[$doc:meta])* $name:ident, $unit:literal, $rate:ident) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name(u64);

        impl $name {
            /// Wraps an exact count.
            pub const fn new(count: u64) -> Self {
                Self(count)
            }

            /// The exact count.
            pub const fn get(self) -> u64 {
                self.0
            }

            /// The sum, or `None` past 64 bits.
            pub(crate) fn checked_add(self, other: Self) -> Option<Self> {
                self.0.checked_add(other.0).map(Self)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&with_prefix(self.0 as f64, $unit))
            }
        }

        impl Div<$rate> for $name {
            type Output = Seconds;
            fn div(self, rate: $rate) -> Seconds {
                Seconds(self.0 as f64 / rate.0)
            }
        }

        impl Div<Seconds> for $name {
            type Output = $rate;
            fn div(self, time: Seconds) -> $rate {
                $rate(self.0 as f64 / time.0)
            }
        }
    };
}

macro_rules! measure {
    ($(#[$doc:meta])* $name:ident, $unit:literal) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, Default, PartialEq, PartialOrd, Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name(f64);

        impl $name {
            #[doc = concat!("Wraps a value in ", $unit, ".")]
            pub const fn new(value: f64) -> Self {
                Self(value)
            }

            #[doc = concat!("The value in ", $unit, ".")]
            pub const fn get(self) -> f64 {
                self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&with_prefix(self.0, $unit))
            }
        }

        impl Div for $name {
            type Output = f64;
            fn div(self, other: Self) -> f64 {
                self.0 / other.0
            }
        }
    };
}

count!(
    /// A number of bytes.
    Bytes, "B", BytesPerSecond
);
count!(
    /// A number of arithmetic operations. A multiply-add is two, in any format.
    Flops, "FLOP", FlopsPerSecond
);
measure!(
    /// A length of time.
    Seconds, "s"
);
measure!(
    /// A bandwidth.
    BytesPerSecond, "B/s"
);
measure!(
    /// A rate of arithmetic.
    FlopsPerSecond, "FLOP/s"
);

/// max(FLOPs / peak, bytes / bandwidth).
pub(crate) fn roofline(
    flops: Flops,
    bytes: Bytes,
    peak: FlopsPerSecond,
    bandwidth: BytesPerSecond,
) -> Seconds {
    Seconds((flops / peak).0.max((bytes / bandwidth).0))
}

/// Three significant digits and a decimal prefix: `33.6 MB`, `491 us`.
fn with_prefix(value: f64, unit: &str) -> String {
    const PREFIXES: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
    const PLAIN: i32 = 3;
    if value == 0.0 || !value.is_finite() {
        return format!("{value} {unit}");
    }
    // Rounded first, so that 999.7 us becomes 1.00 ms and not 1000 us.
    let rounded: f64 = format!("{value:.2e}").parse().unwrap_or(value);
    let exponent = (rounded.abs().log10() + 1e-9).floor() as i32;
    let largest = if unit == "s" { 0 } else { 6 };
    let thousands = exponent.div_euclid(3).clamp(-PLAIN, largest);
    let decimals = (2 - (exponent - 3 * thousands)).clamp(0, 3) as usize;
    let scaled = rounded / 1000f64.powi(thousands);
    let prefix = PREFIXES[(thousands + PLAIN) as usize];
    format!("{scaled:.decimals$} {prefix}{unit}")
}

#[cfg(test)]
mod tests {
    use super::*;
    use rstest::rstest;

    #[rstest]
    #[case(491.2e-6, "491 us")]
    #[case(999.7e-6, "1.00 ms")]
    #[case(0.0123, "12.3 ms")]
    #[case(4321.0, "4320 s")]
    #[case(0.0, "0 s")]
    fn times_print_with_three_digits(#[case] seconds: f64, #[case] text: &str) {
        assert_eq!(Seconds::new(seconds).to_string(), text);
    }

    #[test]
    fn a_count_over_a_rate_is_a_time() {
        let time = Bytes::new(3_000_000) / BytesPerSecond::new(1.5e9);
        assert_eq!(time, Seconds::new(0.002));
        assert_eq!(Bytes::new(33_570_816).to_string(), "33.6 MB");
        assert_eq!(Bytes::new(u64::MAX).checked_add(Bytes::new(1)), None);
    }
}
