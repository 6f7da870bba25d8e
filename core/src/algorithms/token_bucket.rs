//! A bucket that starts full and refills continuously.
//!
//! It stores the units used, not the tokens left, so a new capacity keeps the usage. Whole units
//! and the fraction are stored apart: rescaling one number to a new period would overflow.

use super::backlog::Backlog;
use super::{Algorithm, Meter, Reading, Shape, Usage, check_owed, check_used};
use crate::Result;
use crate::codec::{ensure, put_words, words};
use crate::number::{MAX_UNITS, div_ceil, div_floor, wide};
use crate::time::{CENTURY, MILLISECOND, Nanos};

pub static TOKEN_BUCKET: Algorithm = Algorithm {
    name: "tokenbucket",
    tag: 2,
    shape: Shape::Bucket,
    can_force: true,
    can_refund: true,
    open: |reading, hearing| hearing.rule(&mut TokenBucket::read(reading)?),
    usage: |body, now| {
        let Stored {
            scaled,
            count,
            period,
            ..
        } = Stored::settle(body, now)?;
        Ok(Usage {
            used: Some(div_ceil(scaled, period)),
            reset_after: div_ceil(scaled, count),
            written_at: words::<5>(body)?[0],
        })
    },
};

/// A body, refilled up to now at its own rate.
struct Stored {
    /// Units used times `period`.
    scaled: u128,
    count: u64,
    period: Nanos,
    is_from_the_future: bool,
}

impl Stored {
    fn settle(body: &[u8], now: Nanos) -> Result<Stored> {
        let [time, whole, fraction, count, period] = words(body)?;
        ensure(whole <= MAX_UNITS && (1..=MAX_UNITS).contains(&count))?;
        ensure((MILLISECOND..=CENTURY).contains(&period) && fraction < period)?;
        let refill = wide(now.saturating_sub(time), count);
        let scaled = (wide(whole, period) + u128::from(fraction)).saturating_sub(refill);
        Ok(Stored {
            scaled,
            count,
            period,
            is_from_the_future: time > now,
        })
    }
}

fn whole_and_fraction(scaled: u128, period: Nanos) -> (u64, u64) {
    let whole = div_floor(scaled, period);
    (whole, (scaled - wide(whole, period)) as u64)
}

struct TokenBucket<'a> {
    backlog: Backlog<'a>,
    now: Nanos,
    was_adjusted: bool,
}

impl<'a> TokenBucket<'a> {
    fn read(
        &Reading {
            limit, body, now, ..
        }: &Reading<'a>,
    ) -> Result<Self> {
        let (mut scaled, mut was_adjusted) = (0, false);
        if !body.is_empty() {
            let stored = Stored::settle(body, now)?;
            scaled = stored.scaled;
            if stored.period != limit.period {
                let (whole, fraction) = whole_and_fraction(scaled, stored.period);
                let fraction = div_ceil(wide(fraction, limit.period), stored.period);
                scaled = wide(whole, limit.period) + u128::from(fraction);
            }
            let has_new_rate = (stored.count, stored.period) != (limit.count, limit.period);
            was_adjusted = scaled > 0 && (has_new_rate || stored.is_from_the_future);
        }
        Ok(TokenBucket {
            backlog: Backlog { limit, scaled },
            now,
            was_adjusted,
        })
    }
}

impl Meter for TokenBucket<'_> {
    fn remaining(&self) -> u64 {
        self.backlog.remaining()
    }

    fn wait_for(&self, quantity: u64) -> Nanos {
        self.backlog.wait_for(quantity)
    }

    fn reset_after(&self) -> Nanos {
        self.backlog.time_to_drain()
    }

    fn was_adjusted(&self) -> bool {
        self.was_adjusted
    }

    fn charge(&mut self, quantity: u64) {
        self.backlog.add(quantity);
    }

    fn refund(&mut self, quantity: u64) {
        self.backlog.remove(quantity);
    }

    fn check_bounds(&self) -> Result<()> {
        check_used(div_ceil(self.backlog.scaled, self.backlog.limit.period))?;
        check_owed(self.reset_after())
    }

    fn save(&self, out: &mut Vec<u8>) {
        let Backlog { limit, scaled } = self.backlog;
        let (whole, fraction) = whole_and_fraction(scaled, limit.period);
        put_words(out, [self.now, whole, fraction, limit.count, limit.period]);
    }
}
