//! Scales: an operator's, for a while, and a dynamic rule's, which follows reported load.
//!
//! No timer runs. A dynamic scale catches up on the windows that have ended whenever it is used.

use crate::number::{MAX_UNITS, div_floor, wide};
use crate::time::Nanos;
use crate::{Error, Result};

const WHOLE: u64 = 1000;
const BACK_OFF: Scale = Scale(700);
const RECOVERY: u64 = 100;

/// Whole thousandths, because floats lose units. At least 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Scale(u64);

impl Scale {
    pub(crate) const ONE: Scale = Scale(WHOLE);
    pub(super) const DEFAULT_FLOOR: Scale = Scale(100);

    pub(crate) fn of_thousandths(thousandths: u64) -> Option<Scale> {
        (1..=1000 * WHOLE)
            .contains(&thousandths)
            .then_some(Scale(thousandths))
    }

    pub fn thousandths(self) -> u64 {
        self.0
    }

    /// Rounded down, to no less than 1. Zero stays zero.
    pub(super) fn apply(self, amount: u64) -> u64 {
        div_floor(wide(amount, self.0), WHOLE).clamp(amount.min(1), MAX_UNITS)
    }

    pub(super) fn times(self, other: Scale) -> Scale {
        Scale(self.apply(other.0))
    }
}

pub(crate) fn metric_value(name: &str, text: &[u8]) -> Result<f64> {
    const MAX_SIZE: usize = 64;
    let parse = |text| str::from_utf8(text).ok()?.parse::<f64>().ok();
    let value = Some(text)
        .filter(|text| text.len() <= MAX_SIZE)
        .and_then(parse);
    // The bound keeps any sum of reports finite.
    let value = value.filter(|value| value.abs() <= 1e100);
    value.ok_or_else(|| Error::argument(name, "a number such as 85 or 0.7", text))
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Policy {
    pub window: Nanos,
    pub floor: Scale,
    pub thresholds: Vec<(Box<str>, f64)>,
}

impl Policy {
    pub fn metric(&self, name: &[u8]) -> Option<usize> {
        self.thresholds
            .iter()
            .position(|(metric, _)| name.eq_ignore_ascii_case(metric.as_bytes()))
    }
}

#[derive(Clone, Debug)]
pub(super) struct Dynamic {
    pub policy: Policy,
    scale: Scale,
    window_start: Nanos,
    /// For each metric, the sum of this window's reports less the threshold. It is positive just
    /// when their mean is above the threshold.
    excess: Vec<f64>,
}

impl Dynamic {
    pub fn new(policy: Policy, now: Nanos) -> Dynamic {
        let excess = vec![0.0; policy.thresholds.len()];
        Dynamic {
            policy,
            scale: Scale::ONE,
            window_start: now,
            excess,
        }
    }

    /// A reload must not lift the limits of a backend that is still hot.
    pub fn inherit(&mut self, mut old: Dynamic, now: Nanos) {
        self.scale = old.scale(now).max(self.policy.floor);
        if old.policy == self.policy {
            *self = old;
        }
    }

    #[inline]
    pub fn scale(&mut self, now: Nanos) -> Scale {
        self.window_start = self.window_start.min(now);
        if now - self.window_start >= self.policy.window {
            self.close_windows((now - self.window_start) / self.policy.window);
        }
        self.scale
    }

    fn close_windows(&mut self, count: u64) {
        let was_overloaded = self.excess.iter().any(|&excess| excess > 0.0);
        if was_overloaded {
            self.scale = self.scale.times(BACK_OFF).max(self.policy.floor);
        }
        let calm_windows = count - u64::from(was_overloaded);
        self.scale = Scale(self.scale.0 + calm_windows * RECOVERY).min(Scale::ONE);
        self.excess.fill(0.0);
        self.window_start += count * self.policy.window;
    }

    /// Ignores a metric with no threshold.
    pub fn report(&mut self, metrics: &[(&[u8], f64)], now: Nanos) {
        self.scale(now);
        for &(name, value) in metrics {
            if let Some(metric) = self.policy.metric(name) {
                self.excess[metric] += value - self.policy.thresholds[metric].1;
            }
        }
    }
}
