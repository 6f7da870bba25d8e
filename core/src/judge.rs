//! What quantities, options and locks mean. It is the same for every algorithm.

use crate::algorithms::{Meter, Reading};
use crate::decision::{PerClause, Verdict};
use crate::lock::Gate;
use crate::time::{NEVER, Nanos, after};
use crate::{Decision, Limit, Mode, Request, Result};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Pass {
    /// Charge or refund if the limit allows it.
    Apply,
    /// Another limit has refused the call.
    Withhold,
}

/// One request against one limit.
pub(crate) struct Case<'a> {
    pub limit: &'a Limit,
    pub request: &'a Request,
    pub body: &'a [u8],
    pub gate: Gate,
    pub now: Nanos,
    pub pass: Pass,
}

pub(crate) struct Ruling {
    pub decision: Decision,
    /// The length of the penalty that this call starts, or zero.
    pub penalty: Nanos,
    /// When the usage would have been gone without this call, or zero.
    pub was_unused_at: Nanos,
}

impl Case<'_> {
    /// Calls `record` with the meter, if that has changed and the request may write.
    #[inline]
    pub fn judge(&self, mut record: impl FnMut(&dyn Meter, &Ruling)) -> Result<Ruling> {
        let &Case {
            limit,
            request,
            body,
            now,
            ..
        } = self;
        let least = match request.mode {
            Mode::UpTo => 1,
            _ => request.quantity.max(1) as u64,
        };
        let decision = Decision {
            limit: limit.capacity,
            remaining: limit.capacity,
            algorithm: Some(limit.algorithm),
            ..Decision::UNLIMITED
        };
        let mut ruling = Ruling {
            decision,
            penalty: 0,
            was_unused_at: 0,
        };
        (limit.algorithm.open)(
            &Reading {
                limit,
                body,
                now,
                least,
            },
            &mut |meter| {
                if self.rule(meter, &mut ruling)? && request.records() {
                    record(meter, &ruling);
                }
                Ok(())
            },
        )?;
        Ok(ruling)
    }

    /// Returns whether the meter has changed.
    #[inline]
    fn rule(&self, meter: &mut dyn Meter, ruling: &mut Ruling) -> Result<bool> {
        let Ruling {
            decision,
            penalty,
            was_unused_at,
        } = ruling;
        let Request { quantity, mode, .. } = *self.request;
        let amount = quantity.unsigned_abs();
        let mut lock = match self.gate {
            Gate::Open => 0,
            Gate::Locked(left) => left,
            Gate::Exempt => {
                decision.exempt = true;
                decision.taken = amount;
                return Ok(false);
            }
        };
        if quantity >= 0 && mode != Mode::Force {
            let least = if mode == Mode::UpTo { 1 } else { amount };
            let wait = if least > decision.limit {
                NEVER
            } else {
                meter.wait_for(least)
            };
            if wait > 0 && wait != NEVER && lock == 0 && amount > 0 {
                *penalty = self.request.penalty.unwrap_or(0);
                lock = *penalty;
            }
            decision.limited = wait > 0 || lock > 0;
            decision.wait = if decision.limited {
                wait.max(lock)
            } else {
                meter.delay()
            };
        }
        let applies = !decision.limited && self.pass == Pass::Apply && amount > 0;
        if applies && !self.body.is_empty() {
            *was_unused_at = after(self.now, meter.reset_after());
        }
        if applies && quantity < 0 {
            meter.refund(amount);
        } else if applies {
            decision.taken = if mode == Mode::UpTo {
                amount.min(meter.remaining())
            } else {
                amount
            };
            meter.charge(decision.taken);
        }
        let changed = applies || meter.was_adjusted();
        if changed {
            meter.check_bounds()?;
        }
        decision.remaining = if lock > 0 { 0 } else { meter.remaining() };
        decision.reset_after = meter.reset_after().max(lock);
        Ok(changed)
    }
}

/// Decides `count` clauses, and again with nothing charged if one of them refuses. Each clause
/// may return a change.
#[inline]
pub(crate) fn all_or_nothing<Change>(
    count: usize,
    mut pass: Pass,
    changes: &mut PerClause<Change>,
    mut decide: impl FnMut(usize, Pass) -> Result<(Decision, Option<Change>)>,
) -> Result<Verdict> {
    let earlier_changes = changes.len();
    let mut decisions = PerClause::new();
    loop {
        for position in 0..count {
            let (decision, change) = decide(position, pass)?;
            decisions.push(decision);
            if let Some(change) = change {
                changes.push(change);
            }
        }
        if pass == Pass::Withhold || !decisions.iter().any(|decision| decision.limited) {
            return Ok(Verdict::of(decisions));
        }
        pass = Pass::Withhold;
        decisions.clear();
        changes.truncate(earlier_changes);
    }
}
