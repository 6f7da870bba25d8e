//! A scale that follows reported load.
//!
//! No timer runs. The scale catches up on the windows that have ended whenever it is used.

use super::Scale;
use crate::time::Nanos;
use crate::{Error, Result};

pub(crate) fn metric_value(name: &str, text: &[u8]) -> Result<f64> {
    const MAX_SIZE: usize = 64;
    let parse = |text| str::from_utf8(text).ok()?.parse::<f64>().ok();
    let value = Some(text)
        .filter(|text| text.len() <= MAX_SIZE)
        .and_then(parse);
    let value = value.filter(|value| value.abs() <= 1e18);
    value.ok_or_else(|| Error::argument(name, "a number such as 85 or 0.7, up to 1e18", text))
}

/// Summed as floats, 0.6 and 0.8 would have a mean above 0.7.
fn billionths(value: f64) -> i128 {
    (value * 1e9).round() as i128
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
    excess: Vec<i128>,
}

impl Dynamic {
    pub fn new(policy: Policy, now: Nanos) -> Dynamic {
        let excess = vec![0; policy.thresholds.len()];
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
        let was_overloaded = self.excess.iter().any(|&excess| excess > 0);
        if was_overloaded {
            self.scale = self.scale.backed_off().max(self.policy.floor);
        }
        self.scale = self.scale.recovered(count - u64::from(was_overloaded));
        self.excess.fill(0);
        self.window_start += count * self.policy.window;
    }

    /// Ignores a metric with no threshold.
    pub fn report(&mut self, metrics: &[(&[u8], f64)], now: Nanos) {
        self.scale(now);
        for &(name, value) in metrics {
            if let Some(metric) = self.policy.metric(name) {
                let excess = billionths(value) - billionths(self.policy.thresholds[metric].1);
                self.excess[metric] = self.excess[metric].saturating_add(excess);
            }
        }
    }
}
