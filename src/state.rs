//! All that the module keeps outside the keyspace. None of it is stored or replicated.

use crate::api::{Context, Global, Info, Propagator};
use crate::rules_file::RulesFile;
use cellgate_core::rules::Rules;
use cellgate_core::stats::Stats;
use cellgate_core::time::Nanos;
use cellgate_core::top::Top;
use cellgate_core::{Error, Plan, Result};

pub static STATE: Global<State> = Global::new(State::new());
/// Apart from the rest because it is large and all zeros, so it costs nothing until it is used.
pub static TOP: Global<Top> = Global::new(Top::EMPTY);

pub struct State {
    pub plan: Plan,
    pub propagator: Propagator,
    pub stats: Stats,
    pub rules_file: Option<RulesFile>,
    /// Whether the server is told of only the first key of a call.
    pub hides_later_keys: bool,
}

impl State {
    pub const fn new() -> State {
        State {
            plan: Plan::new(),
            propagator: Propagator::new(),
            stats: Stats::new(),
            rules_file: None,
            hides_later_keys: false,
        }
    }

    pub fn rules(&mut self) -> Option<&mut Rules> {
        self.rules_file.as_mut().map(|file| &mut file.rules)
    }

    pub fn info(&self, info: &mut Info) {
        let rules = self.rules_file.as_ref().map(|file| &file.rules);
        info.add("version", env!("CARGO_PKG_VERSION"));
        self.stats
            .totals()
            .for_each(|(name, count)| info.add(name, count));
        info.add("rules", rules.map_or(0, Rules::count));
        info.add("rules_digest", rules.map_or("none".into(), Rules::digest));
    }
}

pub fn required(rules_file: &mut Option<RulesFile>) -> Result<&mut RulesFile> {
    let cause = "there are no rules: load the module with 'rules-file <path>'";
    rules_file.as_mut().ok_or_else(|| Error::invalid(cause))
}

#[inline]
pub fn count_refusal(context: &Context, key: &[u8], now: Nanos) {
    TOP.get(context).count_refusal(key, now);
}
