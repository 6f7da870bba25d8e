//! The five fields of a reply, and how several limits make one reply.

use crate::algorithms::Algorithm;
use crate::number::MAX_UNITS;
use crate::time::{Nanos, wait_in};
use smallvec::SmallVec;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Decision {
    pub limited: bool,
    pub limit: u64,
    pub remaining: u64,
    /// Refused: the wait until the call fits. Allowed: the delay before the request may go.
    pub wait: Nanos,
    pub reset_after: Nanos,
    /// Units granted, which `UPTO` reports.
    pub taken: u64,
    /// Passed by an ALLOW override.
    pub exempt: bool,
    /// `None` when there was nothing to limit.
    pub algorithm: Option<&'static Algorithm>,
}

impl Decision {
    pub(crate) const UNLIMITED: Decision = Decision {
        limited: false,
        limit: MAX_UNITS,
        remaining: MAX_UNITS,
        wait: 0,
        reset_after: 0,
        taken: 0,
        exempt: false,
        algorithm: None,
    };

    /// `limited limit remaining retry_after reset_after`, with waits in whole `unit`s.
    #[inline]
    pub fn fields(&self, unit: Nanos) -> [i64; 5] {
        let retry_after = if self.wait == 0 {
            -1
        } else {
            wait_in(unit, self.wait)
        };
        [
            self.limited.into(),
            self.limit as i64,
            self.remaining as i64,
            retry_after,
            wait_in(unit, self.reset_after),
        ]
    }

    pub fn is_delayed(&self) -> bool {
        !self.limited && self.wait > 0
    }

    /// The same call, refused by a lock with this much time left. Zero is no lock.
    pub(crate) fn under_lock(self, left: Nanos) -> Decision {
        if left == 0 {
            return self;
        }
        let (wait, reset_after) = (self.wait.max(left), self.reset_after.max(left));
        Decision {
            limited: true,
            remaining: 0,
            wait,
            reset_after,
            ..self
        }
    }

    /// Whether `self` decides a call rather than `earlier`, which wins a tie.
    #[inline]
    fn outranks(&self, earlier: &Decision) -> bool {
        match (self.limited, earlier.limited) {
            (true, true) => self.wait > earlier.wait,
            (false, false) => (self.exempt, self.remaining) < (earlier.exempt, earlier.remaining),
            (limited, _) => limited,
        }
    }

    /// The reply of two limits together, and whether `later` decided it.
    #[inline]
    pub(crate) fn and(self, later: Decision) -> (Decision, bool) {
        let later_decides = later.outranks(&self);
        let mut both = if later_decides { later } else { self };
        if !both.limited {
            both.wait = self.wait.max(later.wait);
        }
        (both, later_decides)
    }
}

pub(crate) type PerClause<T> = SmallVec<[T; 4]>;

/// The reply to a call with one or more clauses.
#[derive(Debug)]
pub struct Verdict {
    pub decision: Decision,
    /// The position of the clause that decided.
    pub deciding: usize,
    pub clauses: PerClause<Decision>,
}

impl Verdict {
    pub(crate) fn of(clauses: PerClause<Decision>) -> Verdict {
        let (mut decision, mut deciding) = (clauses[0], 0);
        for (position, &clause) in clauses.iter().enumerate().skip(1) {
            let later_decides;
            (decision, later_decides) = decision.and(clause);
            if later_decides {
                deciding = position;
            }
        }
        Verdict {
            decision,
            deciding,
            clauses,
        }
    }
}
