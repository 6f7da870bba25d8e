//! The place of the service behind the gateway. Replace it with calls to yours.

use std::sync::atomic::{AtomicU64, Ordering};

#[derive(Default)]
pub struct Backend {
    calls: AtomicU64,
}

impl Backend {
    /// Numbers its replies, which shows what got through.
    pub async fn call(&self, resource: &str) -> String {
        let number = self.calls.fetch_add(1, Ordering::Relaxed) + 1;
        format!("{resource} {number}\n")
    }
}
