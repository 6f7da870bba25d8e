//! A count that starts again with each window. The body is the window's start, its end and the
//! units used.
//!
//! Storing the bounds rather than the parameters makes every change one rule: usage whose window
//! has not ended moves into the window now current.

use super::{Algorithm, Meter, Reading, Shape, Usage, check_used};
use crate::codec::{ensure, put_words, words};
use crate::limit::Alignment;
use crate::number::MAX_UNITS;
use crate::time::{CENTURY, Nanos, after};
use crate::{Limit, Result, calendar};
use std::ops::Range;

pub static FIXED_WINDOW: Algorithm = Algorithm {
    name: "fixedwindow",
    tag: 4,
    shape: Shape::AlignedWindow,
    can_force: true,
    can_refund: true,
    open: |reading, hearing| hearing.rule(&mut FixedWindow::read(reading)?),
    usage: |body, now| {
        let live = live_usage(body, now)?;
        let (used, reset_after) = live.map_or((0, 0), |(window, used)| (used, window.end - now));
        Ok(Usage {
            used: Some(used),
            reset_after,
            written_at: 0,
        })
    },
};

fn live_usage(body: &[u8], now: Nanos) -> Result<Option<(Range<Nanos>, u64)>> {
    if body.is_empty() {
        return Ok(None);
    }
    let [start, end, used] = words(body)?;
    ensure(start < end && end - start <= CENTURY && (1..=MAX_UNITS).contains(&used))?;
    Ok((now < end).then_some((start..end, used)))
}

fn current_window(limit: &Limit, first_charge: Nanos, now: Nanos) -> Result<Range<Nanos>> {
    let from = |start| start..after(start, limit.period);
    Ok(match &limit.alignment {
        Alignment::FirstCharge if from(first_charge).contains(&now) => from(first_charge),
        Alignment::FirstCharge => from(now),
        Alignment::Epoch => from(now - now % limit.period),
        Alignment::Calendar(unit, zone) => calendar::window(*unit, zone, now)?,
    })
}

struct FixedWindow {
    limit: u64,
    window: Range<Nanos>,
    used: u64,
    now: Nanos,
    was_moved: bool,
}

impl FixedWindow {
    fn read(
        &Reading {
            limit, body, now, ..
        }: &Reading,
    ) -> Result<Self> {
        let (stored, used) = live_usage(body, now)?.unwrap_or((now..now, 0));
        let window = current_window(limit, stored.start, now)?;
        let was_moved = used > 0 && window != stored;
        Ok(FixedWindow {
            limit: limit.capacity,
            window,
            used,
            now,
            was_moved,
        })
    }
}

impl Meter for FixedWindow {
    fn remaining(&self) -> u64 {
        self.limit.saturating_sub(self.used)
    }

    fn wait_for(&self, quantity: u64) -> Nanos {
        if self.used + quantity <= self.limit {
            0
        } else {
            self.reset_after()
        }
    }

    fn reset_after(&self) -> Nanos {
        if self.used == 0 {
            0
        } else {
            self.window.end - self.now
        }
    }

    fn was_adjusted(&self) -> bool {
        self.was_moved
    }

    fn charge(&mut self, quantity: u64) {
        self.used += quantity;
    }

    fn refund(&mut self, quantity: u64) {
        self.used = self.used.saturating_sub(quantity);
    }

    fn check_bounds(&self) -> Result<()> {
        check_used(self.used)
    }

    fn save(&self, out: &mut Vec<u8>) {
        put_words(out, [self.window.start, self.window.end, self.used]);
    }
}
