//! A command's arguments, borrowed from the server.

use super::string::{BorrowedString, bytes_of};
use cellgate_core::syntax::{MAX_ARGUMENT_SIZE, MAX_ARGUMENTS};
use cellgate_core::{Error, Result};
use redis_module::raw::RedisModuleString;
use smallvec::SmallVec;

pub struct Args<'a> {
    strings: &'a [*mut RedisModuleString],
    words: SmallVec<[&'a [u8]; 32]>,
}

impl<'a> Args<'a> {
    /// # Safety
    /// The strings must stay as they are for `'a`.
    #[inline]
    pub(super) unsafe fn new(strings: &'a [*mut RedisModuleString]) -> Args<'a> {
        Args {
            strings,
            words: SmallVec::new(),
        }
    }

    /// Fills [`Args::words`], unless the call is past the limits on size.
    #[inline]
    pub(super) fn read(&mut self) -> Result<()> {
        if self.strings.len() > MAX_ARGUMENTS {
            return Err(Error::invalid(format_args!(
                "a call takes at most {MAX_ARGUMENTS} arguments"
            )));
        }
        for &string in self.strings {
            // SAFETY: `new` was promised that the string lives for `'a`.
            let word = unsafe { bytes_of(string) };
            if word.len() > MAX_ARGUMENT_SIZE {
                let position = self.words.len() + 1;
                let limit = format!("must be at most {MAX_ARGUMENT_SIZE} bytes");
                return Err(Error::invalid(format_args!("argument {position} {limit}")));
            }
            self.words.push(word);
        }
        Ok(())
    }

    #[inline]
    pub fn words(&self) -> &[&'a [u8]] {
        &self.words
    }

    #[inline]
    pub fn string(&self, position: usize) -> BorrowedString<'a> {
        // SAFETY: `new` was promised that the string lives for `'a`.
        unsafe { BorrowedString::new(self.strings[position]) }
    }
}
