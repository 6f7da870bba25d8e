//! What a call wants of a limit.

use crate::base::error::{Error, Result};
use crate::base::number::MAX_UNITS;
use crate::base::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    /// The whole quantity or nothing.
    Whole,
    /// Charge even past the limit.
    Force,
    /// As much of the quantity as fits.
    UpTo,
    /// The quantity is what a request with an id has cost in all.
    Settle,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Request {
    /// Zero reads; a negative quantity is a refund.
    pub quantity: i64,
    pub mode: Mode,
    /// Gives the reply, and changes nothing.
    pub peek: bool,
}

impl Request {
    pub const fn of(quantity: i64) -> Request {
        Request {
            quantity,
            mode: Mode::Whole,
            peek: false,
        }
    }

    pub(crate) fn check(&self, has_id: bool) -> Result<()> {
        Err(Error::invalid(match self.mode {
            _ if self.quantity.unsigned_abs() > MAX_UNITS => "quantity must be at most 2^53-1",
            Mode::UpTo if self.quantity < 1 => "quantity must be 1 or more with UPTO",
            Mode::Settle if !has_id => "only a request with an id can be settled",
            _ if has_id && self.quantity < 0 => {
                "quantity must not be negative with ID or SETTLE; to cancel a request, SETTLE it with 0"
            }
            _ => return Ok(()),
        }))
    }

    /// Whether the call may write at all.
    #[inline]
    pub(crate) fn writes(&self) -> bool {
        !self.peek && (self.quantity != 0 || self.mode == Mode::Settle)
    }

    #[inline]
    pub(crate) fn can_be_refused(&self) -> bool {
        self.quantity >= 0 && matches!(self.mode, Mode::Whole | Mode::UpTo)
    }
}

/// The id that a call gives its request.
#[derive(Clone, Copy)]
pub(crate) struct Ticket<'a> {
    pub id: &'a [u8],
    /// How long it is remembered after this call.
    pub keep: Duration,
}
