//! What a call asks for: a limit, and a request against it.

use crate::algorithms::Algorithm;
use crate::calendar::Unit;
use crate::time::{DAY, MILLISECOND, Nanos};
use crate::{Error, Result};
use jiff::tz::TimeZone;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Period {
    Length(Nanos),
    Month,
}

/// Where a fixed window starts.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Alignment {
    FirstCharge,
    Epoch,
    Calendar(Unit, TimeZone),
}

/// How finely a sliding window keeps its entries.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Resolution {
    Given(Nanos),
    /// Whatever keeps the log small enough to rewrite on every call, as a rule does.
    Compact,
}

/// An algorithm with its parameters. Each algorithm reads the fields that it has a use for.
#[derive(Clone, Debug, PartialEq)]
pub struct Limit {
    pub(crate) algorithm: &'static Algorithm,
    /// The most that one call can take from an unused key.
    pub(crate) capacity: u64,
    /// Units that a bucket regains in a period. At least 1.
    pub(crate) count: u64,
    /// A bucket's period or a window's length. A month counts as its longest.
    pub(crate) period: Nanos,
    pub(crate) alignment: Alignment,
    pub(crate) resolution: Resolution,
}

impl Limit {
    #[inline]
    pub(crate) fn new(
        algorithm: &'static Algorithm,
        capacity: u64,
        count: u64,
        period: Period,
    ) -> Limit {
        let (period, alignment) = match period {
            Period::Length(length) => (length, Alignment::FirstCharge),
            Period::Month => (31 * DAY, Alignment::Calendar(Unit::Month, TimeZone::UTC)),
        };
        Limit {
            algorithm,
            capacity,
            count,
            period,
            alignment,
            resolution: Resolution::Given(MILLISECOND),
        }
    }

    pub(crate) fn period(&self) -> Period {
        match self.alignment {
            Alignment::Calendar(Unit::Month, _) => Period::Month,
            _ => Period::Length(self.period),
        }
    }

    pub(crate) fn align(&mut self, zone: Option<TimeZone>) -> Result<()> {
        let unit = match self.period() {
            Period::Month => Some(Unit::Month),
            Period::Length(length) => Unit::of_length(length),
        };
        self.alignment = match (unit, zone) {
            (Some(unit), zone) => Alignment::Calendar(unit, zone.unwrap_or(TimeZone::UTC)),
            (None, None) => Alignment::Epoch,
            (None, Some(_)) => {
                return Err(Error::invalid(
                    "a time zone needs a window of 1d, 1w or 1mo",
                ));
            }
        };
        Ok(())
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    /// The whole quantity or nothing.
    Whole,
    /// Charge even past the limit.
    Force,
    /// As much of the quantity as fits.
    UpTo,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Request {
    /// Zero reads; a negative quantity is a refund.
    pub quantity: i64,
    pub mode: Mode,
    pub penalty: Option<Nanos>,
    pub peek: bool,
}

impl Request {
    /// Whether the call may write at all.
    #[inline]
    pub fn records(&self) -> bool {
        !self.peek && self.quantity != 0
    }
}

/// One limit of a call.
#[derive(Clone, Debug)]
pub struct Clause<'a> {
    pub key: &'a [u8],
    pub limit: Limit,
    pub request: Request,
}
