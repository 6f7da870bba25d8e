//! A limit's reply, and the HTTP headers that carry it.

use axum::http::header::RETRY_AFTER;
use axum::http::{HeaderMap, HeaderValue};
use std::time::Duration;

#[derive(Clone, Copy)]
pub enum Source {
    Redis,
    Lease,
    Local,
}

#[derive(Clone, Copy)]
pub struct Decision {
    pub limited: bool,
    pub limit: u64,
    pub remaining: u64,
    /// Refused: the wait until the request fits, if it ever does. Allowed: its delay in a queue.
    pub wait: Option<Duration>,
    /// `None` under a ban with no end.
    pub reset_after: Option<Duration>,
    pub source: Source,
}

impl Decision {
    /// From the five fields of a call made with `MS`.
    pub fn new([limited, limit, remaining, wait, reset]: [i64; 5], source: Source) -> Decision {
        let duration = |field: i64| field.try_into().ok().map(Duration::from_millis);
        Decision {
            limited: limited != 0,
            limit: limit.unsigned_abs(),
            remaining: remaining.unsigned_abs(),
            wait: duration(wait),
            reset_after: duration(reset),
            source,
        }
    }

    /// The same decision with its waits counted from later on.
    pub fn after(self, elapsed: Duration) -> Decision {
        let shorten = |wait: Duration| wait.saturating_sub(elapsed);
        Decision {
            wait: self.wait.map(shorten),
            reset_after: self.reset_after.map(shorten),
            ..self
        }
    }

    pub fn headers(&self) -> HeaderMap {
        let source = match self.source {
            Source::Redis => "redis",
            Source::Lease => "lease",
            Source::Local => "local",
        };
        let mut headers = HeaderMap::new();
        headers.insert("x-ratelimit-source", HeaderValue::from_static(source));
        headers.insert("x-ratelimit-limit", self.limit.into());
        headers.insert("x-ratelimit-remaining", self.remaining.into());
        if let Some(reset_after) = self.reset_after {
            headers.insert("x-ratelimit-reset", seconds(reset_after));
        }
        headers
    }

    pub fn refusal_headers(&self) -> HeaderMap {
        let mut headers = self.headers();
        if let Some(wait) = self.wait {
            headers.insert(RETRY_AFTER, seconds(wait));
        }
        headers
    }
}

/// Rounded up, so that a client that waits this long is not early.
fn seconds(wait: Duration) -> HeaderValue {
    (wait.as_secs() + u64::from(wait.subsec_nanos() > 0)).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waits_round_up_to_seconds() {
        let headers = Decision::new([1, 5, 0, 1, 2000], Source::Redis).refusal_headers();
        assert_eq!(headers["retry-after"], "1");
        assert_eq!(headers["x-ratelimit-reset"], "2");
    }
}
