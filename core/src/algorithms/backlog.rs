//! The arithmetic of a bucket: a backlog of units that drains at `count` per `period`.

use crate::Limit;
use crate::number::{div_ceil, div_floor, wide};
use crate::time::Nanos;

pub(super) struct Backlog<'a> {
    pub limit: &'a Limit,
    /// Units times `period`, which equals time owed times `count`. Nothing is rounded in it.
    pub scaled: u128,
}

impl Backlog<'_> {
    pub fn of_time(limit: &Limit, owed: Nanos) -> Backlog<'_> {
        Backlog {
            limit,
            scaled: wide(owed, limit.count),
        }
    }

    /// `units`, on the scale of the backlog.
    pub fn scale(&self, units: u64) -> u128 {
        wide(units, self.limit.period)
    }

    pub fn remaining(&self) -> u64 {
        let room = self.scale(self.limit.capacity).saturating_sub(self.scaled);
        div_floor(room, self.limit.period)
    }

    pub fn wait_for(&self, quantity: u64) -> Nanos {
        match self
            .scaled
            .saturating_sub(self.scale(self.limit.capacity - quantity))
        {
            0 => 0,
            excess => div_ceil(excess, self.limit.count),
        }
    }

    pub fn time_to_drain(&self) -> Nanos {
        div_ceil(self.scaled, self.limit.count)
    }

    /// What an algorithm that stores a time keeps.
    pub fn whole_nanos_owed(&self) -> Nanos {
        div_floor(self.scaled, self.limit.count)
    }

    pub fn add(&mut self, units: u64) {
        self.scaled += self.scale(units);
    }

    pub fn remove(&mut self, units: u64) {
        self.scaled = self.scaled.saturating_sub(self.scale(units));
    }
}
