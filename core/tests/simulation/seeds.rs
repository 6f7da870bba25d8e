//! Which seeds run, and what a failure says about its own.

use fastrand::Rng;
use std::collections::BTreeMap;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

const VARIABLE: &str = "CELLGATE_SEEDS";

/// How often each situation came up, so that a test cannot pass by never reaching one.
#[derive(Default)]
pub struct Reached(BTreeMap<(&'static str, &'static str), u64>);

impl Reached {
    pub fn note(&mut self, subject: &'static str, situation: &'static str, happened: bool) {
        *self.0.entry((subject, situation)).or_default() += u64::from(happened);
    }
}

/// Runs `count` seeds, which between them must reach every situation that is noted.
pub fn for_each_seed(count: u64, mut run: impl FnMut(&mut Rng, &mut Reached)) {
    let seeds = chosen_seeds().unwrap_or(0..count);
    let mut reached = Reached::default();
    for seed in seeds.clone() {
        let run = AssertUnwindSafe(|| run(&mut Rng::with_seed(seed), &mut reached));
        if let Err(panic) = catch_unwind(run) {
            eprintln!("Seed {seed} failed. Replay it with {VARIABLE}={seed}");
            resume_unwind(panic);
        }
    }
    for ((subject, situation), times) in reached.0 {
        println!("{subject}: {situation}: {times}");
        let is_replay = seeds.end - seeds.start < count;
        assert!(
            times > 0 || is_replay,
            "{subject} never got to: {situation}"
        );
    }
}

fn chosen_seeds() -> Option<Range<u64>> {
    let text = std::env::var(VARIABLE).ok()?;
    let number = |text: &str| {
        text.parse::<u64>()
            .expect("a seed, or a range such as 0..1000")
    };
    Some(match text.split_once("..") {
        Some((start, end)) => number(start)..number(end),
        None => number(&text)..number(&text) + 1,
    })
}

/// The commands of a run, whose last ones are printed if it fails.
#[derive(Default)]
pub struct History(Vec<(u64, String)>);

impl History {
    pub fn push(&mut self, now: u64, command: &str) {
        self.0.push((now, command.into()));
    }
}

impl Drop for History {
    fn drop(&mut self) {
        if std::thread::panicking() {
            for (now, command) in &self.0[self.0.len().saturating_sub(40)..] {
                eprintln!("{now} {command}");
            }
        }
    }
}
