//! Calls as data, and as a user would type them.
//!
//! Every number is an `i128`, and every time is in nanoseconds, so the tests' own arithmetic
//! neither rounds nor overflows.

use cellgate_testkit::Reply;
use std::fmt;

pub const MILLISECOND: i128 = 1_000_000;
pub const SECOND: i128 = 1000 * MILLISECOND;
pub const DAY: i128 = 86_400 * SECOND;
pub const WEEK: i128 = 7 * DAY;
pub const CENTURY: i128 = 36_525 * DAY;
/// Stands for `1mo`, so no other window has this length.
pub const MONTH: i128 = 31 * DAY;
pub const FOREVER: i128 = i128::MAX / 2;
pub const MOST: i128 = (1 << 53) - 1;

pub fn div_ceil(dividend: i128, divisor: i128) -> i128 {
    (dividend + divisor - 1).div_euclid(divisor)
}

pub fn duration(length: i128) -> String {
    match length {
        FOREVER => "FOREVER".into(),
        _ if length % DAY == 0 => format!("{}d", length / DAY),
        _ if length % SECOND == 0 => format!("{}", length / SECOND),
        _ if length % MILLISECOND == 0 => format!("{}ms", length / MILLISECOND),
        _ => format!("{}.{:09}", length / SECOND, length % SECOND),
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Algorithm {
    Throttle,
    TokenBucket,
    LeakyBucket,
    FixedWindow,
    SlidingWindow,
    SlidingCounter,
}

use Algorithm::*;

impl Algorithm {
    pub const ALL: [Algorithm; 6] = [
        Throttle,
        TokenBucket,
        LeakyBucket,
        FixedWindow,
        SlidingWindow,
        SlidingCounter,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Throttle => "THROTTLE",
            TokenBucket => "TOKENBUCKET",
            LeakyBucket => "LEAKYBUCKET",
            FixedWindow => "FIXEDWINDOW",
            SlidingWindow => "SLIDINGWINDOW",
            SlidingCounter => "SLIDINGCOUNTER",
        }
    }

    pub fn is_bucket(self) -> bool {
        matches!(self, Throttle | TokenBucket | LeakyBucket)
    }
}

/// A zone that has kept one offset since before 1970.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Zone {
    pub name: &'static str,
    pub offset: i128,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limit {
    pub algorithm: Algorithm,
    pub capacity: i128,
    /// A bucket's refill in each period.
    pub count: i128,
    /// A bucket's period or a window's length.
    pub period: i128,
    pub aligned: bool,
    pub zone: Option<Zone>,
    pub resolution: Option<i128>,
}

impl Limit {
    pub fn new(algorithm: Algorithm, capacity: i128, count: i128, period: i128) -> Limit {
        Limit {
            algorithm,
            capacity,
            count,
            period,
            aligned: false,
            zone: None,
            resolution: None,
        }
    }

    pub fn period_text(&self) -> String {
        match self.period {
            MONTH => "1mo".into(),
            length => duration(length),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Clause {
    pub key: usize,
    pub limit: Limit,
    pub quantity: i128,
    pub force: bool,
    pub up_to: bool,
    pub penalty: Option<i128>,
}

impl Clause {
    pub fn plain(key: usize, limit: Limit, quantity: i128) -> Clause {
        Clause {
            key,
            limit,
            quantity,
            force: false,
            up_to: false,
            penalty: None,
        }
    }

    /// What follows the key, or in `CL.ALL` the algorithm.
    fn write_arguments(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Clause { limit, .. } = self;
        let first = limit.capacity - i128::from(limit.algorithm == Throttle);
        write!(f, " {first}")?;
        if limit.algorithm.is_bucket() {
            write!(f, " {}", limit.count)?;
        }
        write!(f, " {}", limit.period_text())?;
        if self.quantity != 1 {
            write!(f, " {}", self.quantity)?;
        }
        if let Some(zone) = limit.zone {
            write!(f, " TZ {}", zone.name)?;
        }
        for (name, length) in [("RESOLUTION", limit.resolution), ("PENALTY", self.penalty)] {
            if let Some(length) = length {
                write!(f, " {name} {}", duration(length))?;
            }
        }
        let align = limit.aligned && limit.zone.is_none() && limit.period != MONTH;
        let flags = [
            ("ALIGN", align),
            ("FORCE", self.force),
            ("UPTO", self.up_to),
        ];
        write_flags(f, flags)
    }
}

fn write_flags(f: &mut fmt::Formatter, flags: [(&str, bool); 3]) -> fmt::Result {
    let mut given = flags.into_iter().filter(|(_, is_given)| *is_given);
    given.try_for_each(|(name, _)| write!(f, " {name}"))
}

#[derive(Clone, Debug)]
pub struct Call {
    pub clauses: Vec<Clause>,
    /// `CL.ALL`, rather than the one clause's own command.
    pub all: bool,
    pub ms: bool,
    pub peek: bool,
    pub detail: bool,
}

impl Call {
    pub fn single(clause: Clause) -> Call {
        Call {
            clauses: vec![clause],
            all: false,
            ms: true,
            peek: false,
            detail: false,
        }
    }

    pub fn unit(&self) -> i128 {
        if self.ms { MILLISECOND } else { SECOND }
    }
}

impl fmt::Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for (position, clause) in self.clauses.iter().enumerate() {
            let (key, name) = (clause.key, clause.limit.algorithm.name());
            match (self.all, position) {
                (false, _) => write!(f, "CL.{name} {key}")?,
                (true, 0) => write!(f, "CL.ALL {key} {name}")?,
                (true, _) => write!(f, " AND {key} {name}")?,
            }
            clause.write_arguments(f)?;
        }
        let flags = [
            ("MS", self.ms),
            ("PEEK", self.peek),
            ("DETAIL", self.detail),
        ];
        write_flags(f, flags)
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Override {
    Allow(i128),
    Deny(i128),
    Clear,
}

impl Override {
    pub fn on(self, key: impl fmt::Display) -> String {
        match self {
            Override::Allow(length) => format!("CL.OVERRIDE {key} ALLOW {}", duration(length)),
            Override::Deny(length) => format!("CL.OVERRIDE {key} DENY {}", duration(length)),
            Override::Clear => format!("CL.OVERRIDE {key} CLEAR"),
        }
    }
}

/// The five fields of a reply.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Fields {
    pub limited: bool,
    pub limit: i128,
    pub remaining: i128,
    pub retry_after: i128,
    pub reset_after: i128,
}

impl Fields {
    /// `None` for an error.
    pub fn of(reply: &Reply) -> Option<Fields> {
        let Reply::List(items) = reply else {
            return None;
        };
        let field = |at: usize| i128::from(items[at].int());
        Some(Fields {
            limited: field(0) == 1,
            limit: field(1),
            remaining: field(2),
            retry_after: field(3),
            reset_after: field(4),
        })
    }
}
