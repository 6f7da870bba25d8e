//! Sends writes to the replicas and the AOF, as built-in commands.
//!
//! This is never skipped for want of a replica: a backlog may be waiting for one to return.

use super::string::BorrowedString;
use super::{Context, ServerString};
use cellgate_core::{Error, Expiry, Result};
use std::ffi::{CStr, c_int};

pub const PROPAGATED_COMMANDS: [&CStr; 7] = [
    c"SET",
    c"SETRANGE",
    c"HSET",
    c"HDEL",
    c"PEXPIREAT",
    c"PERSIST",
    c"DEL",
];

const CACHED_EXPIRIES: usize = 64;

/// Keeps the arguments that recur, because making them is much of the cost.
pub struct Propagator {
    pxat: Option<ServerString>,
    expiries: [Option<(i64, ServerString)>; CACHED_EXPIRIES],
}

/// The letters of the format name the types of the values: `s` a server string, `b` bytes and
/// their length, `l` an integer, `v` an array of server strings and its length.
macro_rules! replicate {
    ($context:expr, $command:expr, $format:literal, $($value:expr),+) => {
        checked(api!(RedisModule_Replicate)($context.raw(), $command.as_ptr(), $format.as_ptr(), $($value),+))
    };
}

#[inline]
fn checked(status: c_int) -> Result<()> {
    match status {
        0 => Ok(()),
        _ => Err(Error::invalid(
            "the write could not be passed to replicas and the AOF",
        )),
    }
}

impl Propagator {
    pub const fn new() -> Propagator {
        Propagator {
            pxat: None,
            expiries: [const { None }; CACHED_EXPIRIES],
        }
    }

    #[inline]
    fn time(&mut self, at: i64) -> &ServerString {
        let slot = &mut self.expiries[(at as u64 / 1000) as usize % CACHED_EXPIRIES];
        slot.take_if(|(cached, _)| *cached != at);
        let make = || {
            (
                at,
                ServerString::new(itoa::Buffer::new().format(at).as_bytes()),
            )
        };
        &slot.get_or_insert_with(make).1
    }

    #[inline]
    pub fn set(
        &mut self,
        context: &Context,
        key: BorrowedString,
        value: &[u8],
        expiry: Expiry,
    ) -> Result<()> {
        let (key, bytes, length) = (key.raw(), value.as_ptr(), value.len());
        let Some(at) = expiry else {
            // SAFETY: the format matches the values, which are live.
            return unsafe { replicate!(context, c"SET", c"sb", key, bytes, length) };
        };
        let pxat = self
            .pxat
            .get_or_insert_with(|| ServerString::new(b"PXAT"))
            .raw();
        let at = self.time(at).raw();
        // SAFETY: the format matches the values, which are live.
        unsafe { replicate!(context, c"SET", c"sbss", key, bytes, length, pxat, at) }
    }

    pub fn set_range(
        &self,
        context: &Context,
        key: BorrowedString,
        offset: usize,
        part: &[u8],
    ) -> Result<()> {
        // SAFETY: the format matches the values, which are live.
        unsafe {
            replicate!(
                context,
                c"SETRANGE",
                c"slb",
                key.raw(),
                offset as i64,
                part.as_ptr(),
                part.len()
            )
        }
    }

    /// `pairs` are names and values in turn.
    pub fn set_fields(
        &self,
        context: &Context,
        key: BorrowedString,
        pairs: &[ServerString],
    ) -> Result<()> {
        // SAFETY: the format matches the values, and a `ServerString` is laid out as its pointer.
        unsafe {
            replicate!(
                context,
                c"HSET",
                c"sv",
                key.raw(),
                pairs.as_ptr(),
                pairs.len()
            )
        }
    }

    pub fn remove_fields(
        &self,
        context: &Context,
        key: BorrowedString,
        names: &[ServerString],
    ) -> Result<()> {
        // SAFETY: the format matches the values, and a `ServerString` is laid out as its pointer.
        unsafe {
            replicate!(
                context,
                c"HDEL",
                c"sv",
                key.raw(),
                names.as_ptr(),
                names.len()
            )
        }
    }

    pub fn expiry(&mut self, context: &Context, key: BorrowedString, expiry: Expiry) -> Result<()> {
        // SAFETY: the formats match the values, which are live.
        unsafe {
            match expiry {
                Some(at) => {
                    replicate!(context, c"PEXPIREAT", c"ss", key.raw(), self.time(at).raw())
                }
                None => replicate!(context, c"PERSIST", c"s", key.raw()),
            }
        }
    }

    pub fn delete(&self, context: &Context, key: BorrowedString) -> Result<()> {
        // SAFETY: the format matches the value, which is live.
        unsafe { replicate!(context, c"DEL", c"s", key.raw()) }
    }
}
