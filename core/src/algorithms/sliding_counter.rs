//! A sliding window estimated from two counts: this window's, and the previous one's weighted by
//! how much of it is still in view. The body is the time of the last write, the window's length
//! and the two counts.

use super::{Algorithm, Meter, Reading, Shape, Usage, check_used};
use crate::Result;
use crate::codec::{ensure, put_words, words};
use crate::number::{MAX_UNITS, div_ceil, div_floor, wide};
use crate::time::{CENTURY, MILLISECOND, Nanos};

pub static SLIDING_COUNTER: Algorithm = Algorithm {
    name: "slidingcounter",
    tag: 6,
    shape: Shape::Window,
    can_force: true,
    can_refund: true,
    open: |reading, hearing| hearing.rule(&mut SlidingCounter::read(reading)?),
    usage: |body, now| {
        let (counts, _) = Counts::settle(body, now)?;
        Ok(Usage {
            used: Some(counts.used()),
            reset_after: counts.reset_after(),
            written_at: words::<4>(body)?[0],
        })
    },
};

#[derive(Clone, Copy)]
struct Counts {
    window: Nanos,
    /// Until the current window ends. It is also the weight of `previous`.
    left: Nanos,
    previous: u64,
    current: u64,
}

impl Counts {
    fn at(time: Nanos, window: Nanos, previous: u64, current: u64) -> Counts {
        Counts {
            window,
            left: window - time % window,
            previous,
            current,
        }
    }

    /// The stored counts as of `now`, and whether they were written in a window yet to come.
    fn settle(body: &[u8], now: Nanos) -> Result<(Counts, bool)> {
        let [time, window, previous, current] = words(body)?;
        ensure((MILLISECOND..=CENTURY).contains(&window))?;
        ensure(previous <= MAX_UNITS && current <= MAX_UNITS)?;
        let windows_passed = (now / window).checked_sub(time / window);
        let counts = match windows_passed {
            None => Counts::at(time, window, previous, current).carried(now, window),
            Some(0) => Counts::at(now, window, previous, current),
            Some(1) => Counts::at(now, window, current, 0),
            Some(_) => Counts::at(now, window, 0, 0),
        };
        Ok((counts, windows_passed.is_none()))
    }

    /// The usage, as if it had all been charged at `now`.
    fn carried(&self, now: Nanos, window: Nanos) -> Counts {
        Counts::at(now, window, 0, self.used().min(MAX_UNITS))
    }

    /// Rounded up. Limits and quantities are whole, so this decides as the exact value would.
    fn used(&self) -> u64 {
        div_ceil(wide(self.previous, self.left), self.window) + self.current
    }

    fn reset_after(&self) -> Nanos {
        match (self.previous, self.current) {
            (0, 0) => 0,
            (_, 0) => self.left,
            _ => self.left + self.window,
        }
    }
}

struct SlidingCounter {
    limit: u64,
    counts: Counts,
    now: Nanos,
    was_carried: bool,
}

impl SlidingCounter {
    fn read(
        &Reading {
            limit, body, now, ..
        }: &Reading,
    ) -> Result<Self> {
        let (mut counts, mut was_carried) = match body {
            [] => (Counts::at(now, limit.period, 0, 0), false),
            _ => Counts::settle(body, now)?,
        };
        if counts.window != limit.period {
            counts = counts.carried(now, limit.period);
            was_carried = true;
        }
        was_carried &= counts.current > 0;
        Ok(SlidingCounter {
            limit: limit.capacity,
            counts,
            now,
            was_carried,
        })
    }
}

impl Meter for SlidingCounter {
    fn remaining(&self) -> u64 {
        self.limit.saturating_sub(self.counts.used())
    }

    fn wait_for(&self, quantity: u64) -> Nanos {
        let Counts {
            window,
            left,
            previous,
            current,
        } = self.counts;
        let room = self.limit - quantity;
        if self.counts.used() <= room {
            0
        } else if current <= room {
            left - div_floor(wide(room - current, window), previous)
        } else {
            // The current count has to become the previous one, and fade in its turn.
            left + window - div_floor(wide(room, window), current)
        }
    }

    fn reset_after(&self) -> Nanos {
        self.counts.reset_after()
    }

    fn was_adjusted(&self) -> bool {
        self.was_carried
    }

    fn charge(&mut self, quantity: u64) {
        self.counts.current += quantity;
    }

    fn refund(&mut self, quantity: u64) {
        let from_current = quantity.min(self.counts.current);
        self.counts.current -= from_current;
        self.counts.previous = self.counts.previous.saturating_sub(quantity - from_current);
    }

    fn check_bounds(&self) -> Result<()> {
        check_used(self.counts.used())
    }

    fn save(&self, out: &mut Vec<u8>) {
        let Counts {
            window,
            previous,
            current,
            ..
        } = self.counts;
        put_words(out, [self.now, window, previous, current]);
    }
}
