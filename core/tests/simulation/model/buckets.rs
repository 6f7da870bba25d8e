//! The three buckets.

use super::Usage;
use crate::call::{Algorithm, CENTURY, Clause, Limit, MOST, div_ceil};

/// THROTTLE and LEAKYBUCKET: the time at which all that was admitted has had its turn.
#[derive(Clone, Default)]
pub struct Schedule {
    busy_until: i128,
    /// A part of a nanosecond more, in `count`ths.
    part: i128,
    queues: bool,
}

impl Usage for Schedule {
    fn adopt(&mut self, clause: &Clause, now: i128) -> bool {
        let Clause { limit, .. } = clause;
        self.queues = limit.algorithm == Algorithm::LeakyBucket;
        self.busy_until = self.busy_until.max(now);
        let needed = if clause.up_to { 1 } else { clause.quantity };
        let empty_until = now + limit.capacity * limit.period / limit.count;
        let is_cut_down =
            !self.queues && needed.max(1) <= limit.capacity && self.busy_until > empty_until;
        if is_cut_down {
            self.busy_until = empty_until;
        }
        is_cut_down
    }

    fn room(&self, limit: &Limit, time: i128) -> i128 {
        let owed = ((self.busy_until - time) * limit.count + self.part).max(0);
        (limit.capacity * limit.period - owed).div_euclid(limit.period)
    }

    fn is_unused(&self, time: i128) -> bool {
        (time, 0) >= (self.busy_until, self.part)
    }

    fn add(&mut self, limit: &Limit, quantity: i128, _now: i128) {
        self.busy_until += (quantity * limit.period).div_euclid(limit.count);
        self.part = (quantity * limit.period).rem_euclid(limit.count);
    }

    fn is_out_of_bounds(&self, now: i128) -> bool {
        !self.is_unused(now + CENTURY)
    }

    fn round_for_storage(&mut self) {
        self.part = 0;
    }

    fn delay(&self, now: i128) -> i128 {
        if self.queues {
            self.busy_until - now
        } else {
            0
        }
    }
}

/// TOKENBUCKET. A token is `period` grains, and `count` grains come back each nanosecond.
#[derive(Clone, Default)]
pub struct Tokens {
    missing_grains: i128,
    as_of: i128,
    count: i128,
    period: i128,
}

impl Tokens {
    fn missing_at(&self, time: i128) -> i128 {
        (self.missing_grains - (time - self.as_of).max(0) * self.count).max(0)
    }
}

impl Usage for Tokens {
    fn adopt(&mut self, &Clause { limit, .. }: &Clause, now: i128) -> bool {
        let Limit { count, period, .. } = limit;
        let mut missing_grains = self.missing_at(now);
        let is_news = now < self.as_of || (count, period) != (self.count, self.period);
        if missing_grains > 0 {
            let (tokens, grains) = (missing_grains / self.period, missing_grains % self.period);
            missing_grains = tokens * period + div_ceil(grains * period, self.period);
        }
        *self = Tokens {
            missing_grains,
            as_of: now,
            count,
            period,
        };
        is_news && missing_grains > 0
    }

    fn room(&self, limit: &Limit, time: i128) -> i128 {
        limit.capacity - div_ceil(self.missing_at(time), self.period)
    }

    fn is_unused(&self, time: i128) -> bool {
        self.missing_at(time) == 0
    }

    fn add(&mut self, _limit: &Limit, quantity: i128, _now: i128) {
        self.missing_grains = (self.missing_grains + quantity * self.period).max(0);
    }

    fn is_out_of_bounds(&self, now: i128) -> bool {
        self.missing_grains > MOST * self.period || !self.is_unused(now + CENTURY)
    }
}
