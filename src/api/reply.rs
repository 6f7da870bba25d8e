//! Replies, written straight to the client.

use super::Context;
use super::context::one_line;
use cellgate_core::{Error, Report};
use redis_module::raw;
use std::ffi::c_long;

impl Context {
    #[inline]
    pub fn reply_integer(&self, number: i64) {
        // SAFETY: the context is live.
        unsafe { api!(RedisModule_ReplyWithLongLong)(self.raw(), number) };
    }

    /// The next `length` replies are the array's elements.
    #[inline]
    pub fn reply_array(&self, length: usize) {
        // SAFETY: the context is live.
        unsafe { api!(RedisModule_ReplyWithArray)(self.raw(), length as c_long) };
    }

    pub fn reply_ok(&self) {
        // SAFETY: the context is live, and the text is a C string.
        unsafe { api!(RedisModule_ReplyWithSimpleString)(self.raw(), c"OK".as_ptr()) };
    }

    pub(super) fn reply_error(&self, error: &Error) {
        // SAFETY: the context is live, and the text is a C string.
        unsafe {
            api!(RedisModule_ReplyWithError)(self.raw(), one_line(&error.to_string()).as_ptr())
        };
    }

    pub fn reply(&self, report: &Report) {
        match report {
            Report::Nil => {
                // SAFETY: the context is live.
                unsafe { api!(RedisModule_ReplyWithNull)(self.raw()) };
            }
            Report::Integer(number) => self.reply_integer(*number),
            Report::Text(bytes) => self.reply_text(bytes),
            Report::List(items) => {
                self.reply_array(items.len());
                items.iter().for_each(|item| self.reply(item));
            }
            Report::Map(entries) => {
                self.reply_map(entries.len());
                for (name, value) in entries {
                    self.reply_text(name.as_bytes());
                    self.reply(value);
                }
            }
        }
    }

    fn reply_text(&self, bytes: &[u8]) {
        // SAFETY: the context is live, and the server copies the bytes.
        unsafe {
            api!(RedisModule_ReplyWithStringBuffer)(self.raw(), bytes.as_ptr().cast(), bytes.len())
        };
    }

    fn reply_map(&self, length: usize) {
        // SAFETY: the context is live. The function is tested for, because 6.2 lacks it.
        let sent = unsafe {
            raw::RedisModule_ReplyWithMap.map(|reply| reply(self.raw(), length as c_long))
        };
        if sent.is_none() {
            self.reply_array(length * 2);
        }
    }
}
