//! State that lasts from one command to the next.

use super::Context;
use std::cell::{RefCell, RefMut};

pub struct Global<T>(RefCell<T>);

// SAFETY: the value is reached only under the server's global lock, which a `Context` stands for.
// The callback that finds a command's keys runs without that lock, and gets none.
unsafe impl<T> Sync for Global<T> {}

impl<T> Global<T> {
    pub const fn new(value: T) -> Global<T> {
        Global(RefCell::new(value))
    }

    #[inline]
    pub fn get<'a>(&'a self, _: &'a Context) -> RefMut<'a, T> {
        self.0.borrow_mut()
    }

    /// For callbacks that hold the lock and have no `Context`. `None` while the value is in use.
    pub(super) fn try_get(&self) -> Option<RefMut<'_, T>> {
        self.0.try_borrow_mut().ok()
    }
}
