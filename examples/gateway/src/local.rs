//! The module's own algorithms on keys in this process, for the time that Redis is down.

use crate::decision::{Decision, Source};
use crate::limit::{Limit, all_args};
use cellgate_core::memory::{MemoryKey, Value};
use cellgate_core::time::Nanos;
use cellgate_core::{Plan, Result, syntax};
use lru::LruCache;
use std::num::{NonZeroU64, NonZeroUsize};

pub struct LocalLimits {
    /// When it is full, the key that has been idle longest is forgotten. It is kept between
    /// outages, or a flapping connection would hand out a fresh limit each time.
    keys: LruCache<String, MemoryKey>,
    gateways: NonZeroU64,
    plan: Plan,
}

impl LocalLimits {
    pub fn new(most_keys: NonZeroUsize, gateways: NonZeroU64) -> LocalLimits {
        LocalLimits {
            keys: LruCache::new(most_keys),
            gateways,
            plan: Plan::new(),
        }
    }

    /// `CL.ALL` on this gateway's share of each limit.
    pub fn check(&mut self, limits: &[Limit], now: Nanos) -> Result<Decision> {
        let share = |limit: &Limit| limit.share(self.gateways);
        let args = all_args(&limits.iter().map(share).collect::<Vec<_>>());
        let call = syntax::all(&args.iter().map(String::as_bytes).collect::<Vec<_>>())?;

        let take_out = |limit: &Limit| self.keys.pop(&limit.key).unwrap_or_default();
        let keys: Vec<_> = limits.iter().map(take_out).collect();
        let verdict = cellgate_core::decide_all(&call.clauses, &keys, now, &mut self.plan);
        for (position, (limit, mut key)) in limits.iter().zip(keys).enumerate() {
            if verdict.is_ok() {
                key.commit(&self.plan, position);
            }
            // Refused newcomers store nothing, so a flood of them pushes nobody out.
            if key.value != Value::Missing {
                self.keys.put(limit.key.clone(), key);
            }
        }
        let fields = verdict?.decision.fields(call.style.unit);
        Ok(Decision::new(fields, Source::Local))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use cellgate_core::algorithms::FIXED_WINDOW;
    use cellgate_core::time::{HOUR, SECOND};

    const NOW: Nanos = 1_800_000_000 * SECOND;

    fn ten_keys() -> LocalLimits {
        LocalLimits::new(NonZeroUsize::new(10).unwrap(), NonZeroU64::MIN)
    }

    fn limit(name: &str, rate: &str) -> Limit {
        Limit::new(name, &FIXED_WINDOW, &rate.parse().unwrap())
    }

    fn admitted_of_1000_users(local: &mut LocalLimits) -> usize {
        let is_admitted = |user: &u32| {
            let limits = [limit(&user.to_string(), "1/1h"), limit("api", "100/1h")];
            !local.check(&limits, NOW).unwrap().limited
        };
        (0..1000).filter(is_admitted).count()
    }

    #[test]
    fn many_users_neither_grow_memory_nor_reset_the_shared_limit() {
        let mut local = ten_keys();
        assert_eq!(admitted_of_1000_users(&mut local), 100);
        assert_eq!(local.keys.len(), 10);
    }

    #[test]
    fn refused_newcomers_push_nobody_out() {
        let mut local = ten_keys();
        admitted_of_1000_users(&mut local);
        let last_admitted = [limit("99", "1/1h")];
        assert!(local.check(&last_admitted, NOW).unwrap().limited);
        assert!(!local.check(&last_admitted, NOW + HOUR).unwrap().limited);
    }
}
