//! The parts of a run. Each starts its own servers, prints its tables and checks its targets.

mod bytes;
mod cost;
mod instructions;
mod latency;
mod rules;
mod spikes;
mod window;

use crate::options::Options;
use crate::report::Targets;

pub struct Section {
    pub name: &'static str,
    pub run: fn(&Options, &mut Targets),
    pub is_default: bool,
}

const fn section(name: &'static str, run: fn(&Options, &mut Targets)) -> Section {
    Section {
        name,
        run,
        is_default: true,
    }
}

pub static SECTIONS: &[Section] = &[
    section("cost", cost::every_case),
    section("hot-key", cost::hot_key),
    section("many-keys", cost::many_keys),
    section("replicated", cost::replicated),
    section("latency", latency::run),
    section("bytes", bytes::run),
    section("window", window::run),
    section("spikes", spikes::run),
    section("rules", rules::run),
    Section {
        is_default: false,
        ..section("instructions", instructions::run)
    },
];
