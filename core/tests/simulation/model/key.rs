//! One key: quantities, options and locks on top of an algorithm's usage.

use super::{AnyKey, Tried, Usage, wait_until};
use crate::call::{Clause, FOREVER, Override};
use cellgate_testkit::Reply;

#[derive(Clone, Copy, Debug, Default)]
pub struct Outcome {
    pub limited: bool,
    pub limit: i128,
    pub remaining: i128,
    /// Until the call fits, or if it is allowed until its slot.
    pub wait: i128,
    pub reset_after: i128,
    pub taken: i128,
    pub exempt: bool,
    pub locked: bool,
    pub starts_penalty: bool,
    /// By new parameters or a clock step.
    pub adjusted: bool,
    usage_changed: bool,
}

#[derive(Clone, Copy, Default, PartialEq)]
struct Lock {
    since: i128,
    length: i128,
}

impl Lock {
    fn left(self, now: i128) -> i128 {
        match self.length {
            FOREVER => FOREVER,
            length => (self.since.min(now) + length - now).max(0),
        }
    }

    fn has_stepped_back(self, now: i128) -> bool {
        self.since > now && self.length != FOREVER
    }

    fn recorded(self, now: i128) -> Lock {
        let since = self.since.min(now);
        match self.left(now) {
            0 => Lock::default(),
            _ => Lock { since, ..self },
        }
    }
}

#[derive(Clone, Default)]
pub struct Key<U> {
    pub usage: U,
    overriding: Lock,
    allows: bool,
    penalty: Lock,
}

impl<U: Usage + Default + 'static> Key<U> {
    /// Decides in place, as though everything were recorded. `None` for an error.
    pub fn decide(&mut self, clause: &Clause, now: i128, charges: bool) -> Option<Outcome> {
        let Clause {
            limit, quantity, ..
        } = clause;
        let mut outcome = Outcome {
            limit: limit.capacity,
            ..Outcome::default()
        };
        if self.is_exempt(now) {
            (outcome.exempt, outcome.remaining, outcome.taken) = (true, limit.capacity, *quantity);
            return Some(outcome);
        }
        outcome.adjusted = self.usage.adopt(clause, now);
        outcome.locked = self.lock_left(now) > 0;
        if *quantity >= 0 && !clause.force {
            self.admit(clause, now, &mut outcome);
        }
        let applies = charges && !outcome.limited && *quantity != 0;
        if applies {
            outcome.taken = match clause.up_to {
                true => self.usage.room(limit, now).min(*quantity),
                false => *quantity,
            };
            self.usage.add(limit, outcome.taken, now);
        }
        outcome.usage_changed = applies || outcome.adjusted;
        if outcome.usage_changed && self.usage.is_out_of_bounds(now) {
            return None;
        }
        if self.lock_left(now) == 0 {
            outcome.remaining = self.usage.room(limit, now).max(0);
        }
        outcome.reset_after = self.drains_in(now).max(self.lock_left(now));
        Some(outcome)
    }

    fn admit(&mut self, clause: &Clause, now: i128, outcome: &mut Outcome) {
        let needed = if clause.up_to { 1 } else { clause.quantity };
        let own_wait = match needed > clause.limit.capacity {
            true => FOREVER,
            false => wait_until(now, |time| self.usage.room(&clause.limit, time) >= needed),
        };
        let is_punishable = needed > 0 && (1..FOREVER).contains(&own_wait) && !outcome.locked;
        if let Some(length) = clause.penalty.filter(|_| is_punishable) {
            self.penalty = Lock { since: now, length };
            outcome.starts_penalty = true;
        }
        outcome.wait = own_wait.max(self.lock_left(now));
        outcome.limited = outcome.wait > 0;
        if !outcome.limited {
            outcome.wait = self.usage.delay(now);
        }
    }

    fn lock_left(&self, now: i128) -> i128 {
        self.overriding.left(now).max(self.penalty.left(now))
    }

    fn drains_in(&self, now: i128) -> i128 {
        wait_until(now, |time| self.usage.is_unused(time))
    }

    /// What a write forgets stays forgotten, even if the clock then steps back.
    pub fn record(&mut self, now: i128) {
        self.overriding = self.overriding.recorded(now);
        self.penalty = self.penalty.recorded(now);
        if self.usage.is_unused(now) {
            self.usage = U::default();
        }
        self.usage.round_for_storage();
    }
}

impl<U: Usage + Default + 'static> AnyKey for Key<U> {
    fn try_clause(&self, clause: &Clause, now: i128, charges: bool) -> Option<Tried> {
        let mut after = self.clone();
        let outcome = after.decide(clause, now, charges)?;
        if !outcome.usage_changed {
            after.usage = self.usage.clone();
        }
        let locks = [self.overriding, self.penalty];
        let stepped = locks.iter().any(|lock| lock.has_stepped_back(now));
        if outcome.usage_changed || outcome.starts_penalty || stepped {
            after.record(now);
        }
        Some((outcome, Box::new(after)))
    }

    fn set_override(&mut self, action: Override, now: i128) -> Reply {
        let reply = match action {
            Override::Clear if self.lock_left(now) == 0 => return Reply::Int(0),
            Override::Clear => {
                (self.overriding, self.penalty) = Default::default();
                Reply::Int(1)
            }
            Override::Allow(length) | Override::Deny(length) => {
                self.overriding = Lock { since: now, length };
                self.allows = matches!(action, Override::Allow(_));
                Reply::Text("OK".into())
            }
        };
        self.record(now);
        reply
    }

    fn has_usage(&self, now: i128) -> bool {
        !self.usage.is_unused(now)
    }

    fn is_exempt(&self, now: i128) -> bool {
        self.allows && self.overriding.left(now) > 0
    }

    fn unused_at(&self, now: i128) -> i128 {
        (now + self.drains_in(now).max(self.lock_left(now))).min(FOREVER)
    }
}
