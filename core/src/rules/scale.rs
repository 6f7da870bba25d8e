//! Scales: an operator's, for a while, times a dynamic rule's.

use super::dynamic::{Dynamic, Policy};
use crate::lock::Term;
use crate::number::{MAX_UNITS, div_floor, wide};
use crate::time::Nanos;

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

    fn times(self, other: Scale) -> Scale {
        Scale(self.apply(other.0))
    }

    pub(super) fn backed_off(self) -> Scale {
        self.times(BACK_OFF)
    }

    pub(super) fn recovered(self, calm_windows: u64) -> Scale {
        Scale(self.0 + calm_windows * RECOVERY).min(Scale::ONE)
    }
}

/// All that scales one rule.
#[derive(Debug)]
pub(super) struct Scaling {
    operators: Scale,
    term: Term,
    dynamic: Option<Dynamic>,
}

impl Scaling {
    pub fn new(policy: Option<Policy>, now: Nanos) -> Scaling {
        Scaling {
            operators: Scale::ONE,
            term: Term::default(),
            dynamic: policy.map(|policy| Dynamic::new(policy, now)),
        }
    }

    pub fn policy(&self) -> Option<&Policy> {
        self.dynamic.as_ref().map(|dynamic| &dynamic.policy)
    }

    #[inline]
    pub fn scale(&mut self, now: Nanos) -> Scale {
        self.term.settle(now);
        if !self.term.is_set() {
            self.operators = Scale::ONE;
        }
        match &mut self.dynamic {
            Some(dynamic) => self.operators.times(dynamic.scale(now)),
            None => self.operators,
        }
    }

    pub fn set(&mut self, scale: Scale, length: Nanos, now: Nanos) {
        (self.operators, self.term) = (scale, Term { start: now, length });
    }

    pub fn report(&mut self, metrics: &[(&[u8], f64)], now: Nanos) {
        if let Some(dynamic) = &mut self.dynamic {
            dynamic.report(metrics, now);
        }
    }

    pub fn inherit(&mut self, old: Scaling, now: Nanos) {
        (self.operators, self.term) = (old.operators, old.term);
        if let Some((new, old)) = self.dynamic.as_mut().zip(old.dynamic) {
            new.inherit(old, now);
        }
    }
}
