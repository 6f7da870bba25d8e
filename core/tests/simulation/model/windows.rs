//! The three windows.

use super::{Usage, calendar};
use crate::call::{Clause, Limit, MILLISECOND, MOST, div_ceil};
use std::collections::VecDeque;
use std::ops::Range;

#[derive(Clone, Default)]
pub struct Fixed {
    window: Range<i128>,
    used: i128,
}

impl Fixed {
    fn used_at(&self, time: i128) -> i128 {
        if time < self.window.end { self.used } else { 0 }
    }
}

impl Usage for Fixed {
    fn adopt(&mut self, Clause { limit, .. }: &Clause, now: i128) -> bool {
        let used = self.used_at(now);
        let from_same_start = self.window.start..self.window.start + limit.period;
        let window = if limit.aligned {
            calendar::window(limit, now)
        } else if used > 0 && from_same_start.contains(&now) {
            from_same_start
        } else {
            now..now + limit.period
        };
        let has_moved = used > 0 && window != self.window;
        *self = Fixed { window, used };
        has_moved
    }

    fn room(&self, limit: &Limit, time: i128) -> i128 {
        limit.capacity - self.used_at(time)
    }

    fn is_unused(&self, time: i128) -> bool {
        self.used_at(time) == 0
    }

    fn add(&mut self, _limit: &Limit, quantity: i128, _now: i128) {
        self.used = (self.used + quantity).max(0);
    }

    fn is_out_of_bounds(&self, _now: i128) -> bool {
        self.used > MOST
    }
}

/// SLIDINGCOUNTER. The counts are those of the window that holds `as_of`, and of the one before.
#[derive(Clone, Default)]
pub struct Counter {
    as_of: i128,
    window: i128,
    previous: i128,
    current: i128,
}

impl Counter {
    fn counts_at(&self, time: i128) -> (i128, i128) {
        match time / self.window - self.as_of / self.window {
            0 => (self.previous, self.current),
            1 => (self.current, 0),
            _ => (0, 0),
        }
    }

    /// P·(W−e)/W + C, rounded up. A time in an earlier window sees the usage as it was stored.
    fn used_at(&self, time: i128) -> i128 {
        if self.window == 0 {
            return 0;
        }
        let time = if self.is_ahead_of(time) {
            self.as_of
        } else {
            time
        };
        let (previous, current) = self.counts_at(time);
        div_ceil(previous * (self.window - time % self.window), self.window) + current
    }

    fn is_ahead_of(&self, time: i128) -> bool {
        time < self.as_of - self.as_of % self.window
    }
}

impl Usage for Counter {
    fn adopt(&mut self, Clause { limit, .. }: &Clause, now: i128) -> bool {
        let is_carried = limit.period != self.window || self.is_ahead_of(now);
        (self.previous, self.current) = match is_carried {
            true => (0, self.used_at(now).min(MOST)),
            false => self.counts_at(now),
        };
        (self.as_of, self.window) = (now, limit.period);
        is_carried && self.current > 0
    }

    fn room(&self, limit: &Limit, time: i128) -> i128 {
        limit.capacity - self.used_at(time)
    }

    fn is_unused(&self, time: i128) -> bool {
        self.used_at(time) == 0
    }

    fn add(&mut self, _limit: &Limit, quantity: i128, _now: i128) {
        self.current += quantity;
        if self.current < 0 {
            (self.previous, self.current) = ((self.previous + self.current).max(0), 0);
        }
    }

    fn is_out_of_bounds(&self, now: i128) -> bool {
        self.used_at(now) > MOST
    }
}

/// SLIDINGWINDOW. Units are numbered as they are charged, so a count is a subtraction.
#[derive(Clone, Default)]
pub struct Log {
    window: i128,
    /// Oldest first.
    entries: VecDeque<Entry>,
}

#[derive(Clone)]
struct Entry {
    time: i128,
    units: Range<i128>,
}

impl Log {
    pub const MOST_FINE_ENTRIES: usize = 1_000_000;

    pub fn entries(&self) -> usize {
        self.entries.len()
    }

    pub fn used_at(&self, time: i128) -> i128 {
        let is_over = |entry: &Entry| entry.time + self.window <= time;
        let oldest = self.entries.get(self.entries.partition_point(is_over));
        oldest.map_or(0, |oldest| self.next_unit() - oldest.units.start)
    }

    fn next_unit(&self) -> i128 {
        self.entries.back().map_or(0, |newest| newest.units.end)
    }

    fn expire(&mut self, now: i128) {
        let is_over = |entry: &Entry| entry.time + self.window <= now;
        while self.entries.front().is_some_and(is_over) {
            self.entries.pop_front();
        }
    }

    fn merge_the_future(&mut self, now: i128) {
        let end = self.next_unit();
        let first = self.entries.partition_point(|entry| entry.time < now);
        self.entries.truncate(first + 1);
        let merged = &mut self.entries[first];
        (merged.time, merged.units.end) = (now, end);
    }

    fn charge(&mut self, limit: &Limit, quantity: i128, now: i128) {
        let tick = |time| div_ceil(time, MILLISECOND);
        let units = self.next_unit()..self.next_unit() + quantity;
        let is_crowded = self.entries.len() >= Log::MOST_FINE_ENTRIES;
        if let Some(newest) = self.entries.back_mut() {
            let shares_slot = |length| tick(newest.time) / tick(length) == tick(now) / tick(length);
            if shares_slot(limit.resolution.unwrap_or(MILLISECOND))
                || is_crowded && shares_slot(div_ceil(self.window, 128))
            {
                (newest.time, newest.units.end) = (now, units.end);
                return;
            }
            newest.time = tick(newest.time) * MILLISECOND;
        }
        self.entries.push_back(Entry { time: now, units });
    }

    fn refund(&mut self, quantity: i128) {
        let end = self.next_unit() - quantity;
        let kept = self.entries.partition_point(|it| it.units.start < end);
        self.entries.truncate(kept);
        if let Some(newest) = self.entries.back_mut() {
            newest.units.end = end;
        }
    }
}

impl Usage for Log {
    fn adopt(&mut self, Clause { limit, .. }: &Clause, now: i128) -> bool {
        let has_stepped = self.entries.back().is_some_and(|it| it.time > now);
        if has_stepped {
            self.merge_the_future(now);
        }
        self.expire(now);
        let has_new_window = self.window != limit.period && !self.entries.is_empty();
        self.window = limit.period;
        self.expire(now);
        has_stepped || has_new_window
    }

    fn room(&self, limit: &Limit, time: i128) -> i128 {
        limit.capacity - self.used_at(time)
    }

    fn is_unused(&self, time: i128) -> bool {
        let newest = self.entries.back();
        newest.is_none_or(|newest| newest.time + self.window <= time)
    }

    fn add(&mut self, limit: &Limit, quantity: i128, now: i128) {
        match quantity {
            1.. => self.charge(limit, quantity, now),
            _ => self.refund(-quantity),
        }
    }

    fn is_out_of_bounds(&self, now: i128) -> bool {
        self.used_at(now) > MOST
    }
}
