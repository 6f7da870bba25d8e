//! The grammar of the commands. Each parser takes the arguments after the command's name.

mod admin;
mod check;
mod limits;

pub use admin::{MetricReport, ScaleCall, override_action, report, scale, top_count};
pub use check::{CheckCall, CheckClause, check, check_key_positions};
pub use limits::{AllCall, SingleCall, all, all_key_positions, single};

use crate::number::{MAX_UNITS, integer};
use crate::time::{MILLISECOND, Nanos, SECOND};
use crate::{Error, Quoted, Result};

pub type Args<'a> = [&'a [u8]];

pub const MAX_CLAUSES: usize = 64;
/// More than [`MAX_CLAUSES`] clauses with every option need.
pub const MAX_ARGUMENTS: usize = 1024;
pub const MAX_ARGUMENT_SIZE: usize = 1 << 20;

/// How the caller wants its reply.
#[derive(Clone, Copy, Debug)]
pub struct Style {
    /// The unit of waits.
    pub unit: Nanos,
    pub detail: bool,
}

impl Style {
    const DEFAULT: Style = Style {
        unit: SECOND,
        detail: false,
    };
    const MS: Nanos = MILLISECOND;
}

#[inline]
fn is(word: &[u8], keyword: &str) -> bool {
    word.eq_ignore_ascii_case(keyword.as_bytes())
}

/// The arguments not yet read.
struct Words<'a, 'b>(&'b Args<'a>);

impl<'a> Words<'a, '_> {
    #[inline]
    fn next(&mut self) -> Option<&'a [u8]> {
        self.0.split_off_first().copied()
    }

    #[inline]
    fn required(&mut self, name: &str) -> Result<&'a [u8]> {
        self.next().ok_or_else(|| missing(name))
    }

    /// The value of an option that may be given once.
    fn value_of<T>(&mut self, option: &str, earlier: &Option<T>) -> Result<&'a [u8]> {
        if earlier.is_some() {
            return Err(Error::invalid(format_args!("{option} is given twice")));
        }
        self.next()
            .ok_or_else(|| Error::invalid(format_args!("{option} needs a value")))
    }

    /// No keyword starts as a number does.
    #[inline(always)]
    fn quantity(&mut self) -> Result<i64> {
        match self.0.first() {
            Some([b'0'..=b'9' | b'-' | b'+' | b'.', ..]) => {
                let most = MAX_UNITS as i64;
                integer("quantity", self.required("quantity")?, -most..=most)
            }
            _ => Ok(1),
        }
    }
}

#[cold]
fn missing(name: &str) -> Error {
    Error::invalid(format_args!("wrong number of arguments: {name} is missing"))
}

#[cold]
fn unexpected(word: &[u8], options: &str) -> Error {
    let word = Quoted(word);
    Error::invalid(format_args!(
        "unexpected {word}: expected an integer quantity, then {options}"
    ))
}

fn check_clause_count(count: usize) -> Result<()> {
    if count > MAX_CLAUSES {
        return Err(Error::invalid(format_args!(
            "a call takes at most {MAX_CLAUSES} clauses"
        )));
    }
    Ok(())
}
