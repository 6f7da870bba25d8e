//! Times and durations, all in whole nanoseconds.

use crate::number::{decimal, digits, div_ceil};
use crate::{Error, Result};

/// A duration, or a time as the duration since 1970.
pub type Nanos = u64;

pub const MILLISECOND: Nanos = 1_000_000;
pub const SECOND: Nanos = 1000 * MILLISECOND;
pub const MINUTE: Nanos = 60 * SECOND;
pub const HOUR: Nanos = 60 * MINUTE;
pub const DAY: Nanos = 24 * HOUR;
pub const WEEK: Nanos = 7 * DAY;
/// The longest duration, and the most refill that a bucket may owe.
pub const CENTURY: Nanos = 36_525 * DAY;
/// A wait that does not end.
pub const NEVER: Nanos = Nanos::MAX;

/// The units of a command's durations, longest first.
const UNITS: [(&str, Nanos); 6] = [
    ("w", WEEK),
    ("d", DAY),
    ("h", HOUR),
    ("m", MINUTE),
    ("s", SECOND),
    ("ms", MILLISECOND),
];

/// Reads seconds (`60`, `0.25`) or a number with a unit (`500ms`).
#[inline]
pub(crate) fn duration(name: &str, text: &[u8]) -> Result<Nanos> {
    match digits(text) {
        Some(seconds) if (1..=CENTURY / SECOND).contains(&seconds) => Ok(seconds * SECOND),
        _ => duration_with_unit(name, text),
    }
}

fn duration_with_unit(name: &str, text: &[u8]) -> Result<Nanos> {
    let (number, suffix) = split_number(text);
    let is_named = |(unit, _): &&(&str, Nanos)| suffix.eq_ignore_ascii_case(unit.as_bytes());
    let unit = match suffix {
        [] => Some(SECOND),
        _ => UNITS.iter().find(is_named).map(|&(_, length)| length),
    };
    let expected = "a duration from 1ms to 100 years, such as 60, 0.25, 500ms, 5m, 2h, 1d or 1w";
    unit.and_then(|unit| multiple(number, unit))
        .ok_or_else(|| Error::argument(name, expected, text))
}

/// Splits `15m` into `15` and `m`.
pub(crate) fn split_number(text: &[u8]) -> (&[u8], &[u8]) {
    let is_numeric = |byte: &&u8| byte.is_ascii_digit() || **byte == b'.';
    text.split_at(text.iter().take_while(is_numeric).count())
}

/// `number` times `unit`, if that is a valid duration. A part of a nanosecond rounds up, which
/// is the stricter limit.
pub(crate) fn multiple(number: &[u8], unit: Nanos) -> Option<Nanos> {
    let (numerator, denominator) = decimal(number)?;
    let scaled = numerator.checked_mul(unit.into())?;
    let length = div_ceil(scaled.min(u128::MAX / 2), denominator);
    (MILLISECOND..=CENTURY).contains(&length).then_some(length)
}

/// A duration as a user would type it.
pub(crate) fn format_duration(length: Nanos) -> String {
    match UNITS.iter().find(|(_, unit)| length.is_multiple_of(*unit)) {
        Some((name, unit)) => format!("{}{name}", length / unit),
        None => format!("{}.{:09}s", length / SECOND, length % SECOND),
    }
}

/// A wait in whole `unit`s, rounded up; -1 for never.
#[inline]
pub(crate) fn wait_in(unit: Nanos, wait: Nanos) -> i64 {
    match wait {
        NEVER => -1,
        // Division by a constant compiles to a multiplication.
        _ if unit == SECOND => wait.div_ceil(SECOND) as i64,
        _ => wait.div_ceil(unit) as i64,
    }
}

/// When a wait that starts at `now` ends.
#[inline]
pub(crate) fn after(now: Nanos, wait: Nanos) -> Nanos {
    match wait {
        NEVER => NEVER,
        _ => now.saturating_add(wait).min(NEVER - 1),
    }
}
