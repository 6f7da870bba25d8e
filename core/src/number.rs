//! Exact integers: reading them, and dividing the 128-bit products of two of them.

use crate::{Error, Result};
use std::ops::RangeInclusive;

/// The largest count, limit or quantity. Every client language can hold it exactly.
pub const MAX_UNITS: u64 = (1 << 53) - 1;

/// Reads 1 to 19 decimal digits, which always fit.
#[inline]
pub(crate) fn digits(text: &[u8]) -> Option<u64> {
    if text.is_empty() || text.len() > 19 {
        return None;
    }
    text.iter().try_fold(0, |value, byte| {
        let digit = byte.wrapping_sub(b'0');
        (digit < 10).then(|| value * 10 + u64::from(digit))
    })
}

#[inline]
pub(crate) fn integer(name: &str, text: &[u8], range: RangeInclusive<i64>) -> Result<i64> {
    let signed = |text| i64::try_from(digits(text)?).ok();
    let value = match text {
        [b'-', rest @ ..] => signed(rest).map(|value| -value),
        [b'+', rest @ ..] => signed(rest),
        _ => signed(text),
    };
    match value {
        Some(value) if range.contains(&value) => Ok(value),
        _ => Err(not_an_integer(name, text, range)),
    }
}

#[cold]
fn not_an_integer(name: &str, text: &[u8], range: RangeInclusive<i64>) -> Error {
    let expected = format!("an integer from {} to {}", range.start(), range.end());
    Error::argument(name, expected, text)
}

#[inline]
pub(crate) fn units(name: &str, text: &[u8], least: i64) -> Result<u64> {
    integer(name, text, least..=MAX_UNITS as i64).map(i64::unsigned_abs)
}

/// Reads a decimal such as `0.25` as a numerator and a power of ten.
pub(crate) fn decimal(text: &[u8]) -> Option<(u128, u64)> {
    let point = text.iter().position(|&byte| byte == b'.');
    let (whole, fraction) = match point {
        Some(at) => (&text[..at], &text[at + 1..]),
        None => return Some((digits(text)?.into(), 1)),
    };
    let whole = if whole.is_empty() { 0 } else { digits(whole)? };
    let fraction_value = u128::from(digits(fraction)?);
    let denominator = 10u64.pow(fraction.len() as u32);
    Some((wide(whole, denominator) + fraction_value, denominator))
}

/// Reads a decimal with at most three places as whole thousandths.
pub(crate) fn thousandths(text: &[u8]) -> Option<u64> {
    let (numerator, denominator) = decimal(text)?;
    let scaled = numerator.checked_mul(1000)?;
    (scaled % u128::from(denominator) == 0).then(|| div_floor(scaled, denominator))
}

#[inline]
pub(crate) fn wide(a: u64, b: u64) -> u128 {
    u128::from(a) * u128::from(b)
}

/// Saturates just short of `u64::MAX`, which as a wait means "never".
#[inline]
pub(crate) fn div_floor(dividend: u128, divisor: u64) -> u64 {
    const LARGEST: u64 = u64::MAX - 1;
    // Everyday limits fit in 64 bits, where division is one instruction.
    match u64::try_from(dividend) {
        Ok(narrow) => (narrow / divisor).min(LARGEST),
        Err(_) => (dividend / u128::from(divisor)).min(LARGEST.into()) as u64,
    }
}

#[inline]
pub(crate) fn div_ceil(dividend: u128, divisor: u64) -> u64 {
    div_floor(dividend + u128::from(divisor - 1), divisor)
}
