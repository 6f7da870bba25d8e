//! What parsing and deciding cost with no server: `cargo bench -p cellgate-core`.

use bencher::{Bencher, benchmark_group, benchmark_main, black_box};
use cellgate_core::algorithms::{Algorithm, THROTTLE};
use cellgate_core::memory::MemoryKey;
use cellgate_core::rules::Rules;
use cellgate_core::time::{MILLISECOND, Nanos, SECOND};
use cellgate_core::{Decision, Plan, decide_all, decide_one, syntax};

const START: Nanos = 1_800_000_000 * SECOND;
const TIERS_AS_ALL: &str =
    "user TOKENBUCKET 100 100 60 AND addr SLIDINGWINDOW 100 60 AND path FIXEDWINDOW 100 60";
const TIERS_AS_CHECK: &str = "user user AND addr ip AND path api RULE /api/orders";
const RULES: &str = "
rules:
  - resource: /api/orders
    limit:
      user: {rate: 100/minute, algorithm: tokenbucket}
      ip: 100/minute
      api: {rate: 100/minute, algorithm: fixedwindow}
";

/// Every limit here is 100 a minute, so this many earlier calls settle the outcome.
#[derive(Clone, Copy, PartialEq)]
enum Outcome {
    Allowed = 50,
    Refused = 100,
}

fn words(line: &str) -> Vec<&[u8]> {
    line.split(' ').map(str::as_bytes).collect()
}

/// Charges the keys a millisecond apart, then times the next decision. That one is never
/// committed, so every iteration does the same work.
fn time_decision<const KEYS: usize>(
    bencher: &mut Bencher,
    outcome: Outcome,
    mut decide: impl FnMut(&[MemoryKey; KEYS], Nanos, &mut Plan) -> Decision,
) {
    let mut keys = std::array::from_fn(|_| MemoryKey::default());
    let (mut now, mut plan) = (START, Plan::new());
    for _ in 0..outcome as usize {
        decide(&keys, now, &mut plan);
        for (position, key) in keys.iter_mut().enumerate() {
            key.commit(&plan, position);
        }
        now += MILLISECOND;
    }
    let is_refused = outcome == Outcome::Refused;
    assert_eq!(decide(&keys, now, &mut plan).limited, is_refused);
    assert_eq!(plan.writes().len(), if is_refused { 0 } else { KEYS });
    bencher.iter(|| decide(black_box(&keys), black_box(now), &mut plan));
}

/// `line` is an algorithm's name, then the arguments of its command.
fn time_single(bencher: &mut Bencher, outcome: Outcome, line: &str) {
    let words = words(line);
    let call = syntax::single(Algorithm::named(words[0]).unwrap(), &words[1..]).unwrap();
    time_decision(bencher, outcome, |[key], now, plan| {
        decide_one(black_box(&call.clause), key, now, plan).unwrap()
    });
}

macro_rules! algorithms {
    ($($name:ident: $parameters:literal,)+) => {
        $(mod $name {
            use super::{Bencher, Outcome, time_single};

            const LINE: &str = concat!(stringify!($name), " key ", $parameters);

            pub fn allowed(bencher: &mut Bencher) {
                time_single(bencher, Outcome::Allowed, LINE);
            }

            pub fn refused(bencher: &mut Bencher) {
                time_single(bencher, Outcome::Refused, LINE);
            }
        })+
        benchmark_group!(algorithms, $($name::allowed, $name::refused),+);
    };
}

algorithms! {
    throttle: "99 100 60",
    tokenbucket: "100 100 60",
    leakybucket: "100 100 60",
    fixedwindow: "100 60",
    slidingwindow: "100 60",
    slidingcounter: "100 60",
}

fn three_tiers_as_all(bencher: &mut Bencher) {
    let call = syntax::all(&words(TIERS_AS_ALL)).unwrap();
    time_decision::<3>(bencher, Outcome::Allowed, |keys, now, plan| {
        decide_all(&call.clauses, keys, now, plan).unwrap().decision
    });
}

fn three_tiers_as_check(bencher: &mut Bencher) {
    let call = syntax::check(&words(TIERS_AS_CHECK)).unwrap();
    let mut rules = Rules::parse(RULES.as_bytes(), START).unwrap();
    time_decision::<3>(bencher, Outcome::Allowed, |keys, now, plan| {
        rules
            .check(&call, keys, now, plan)
            .unwrap()
            .verdict
            .decision
    });
}

fn parse_throttle(bencher: &mut Bencher) {
    let words = words("key 99 100 60");
    bencher.iter(|| syntax::single(&THROTTLE, black_box(&words)).unwrap());
}

fn parse_throttle_with_options(bencher: &mut Bencher) {
    let words = words("key 99 100 1.5m 2 MS PENALTY 30s");
    bencher.iter(|| syntax::single(&THROTTLE, black_box(&words)).unwrap());
}

fn parse_all(bencher: &mut Bencher) {
    let words = words(TIERS_AS_ALL);
    bencher.iter(|| syntax::all(black_box(&words)).unwrap());
}

fn parse_check(bencher: &mut Bencher) {
    let words = words(TIERS_AS_CHECK);
    bencher.iter(|| syntax::check(black_box(&words)).unwrap());
}

benchmark_group!(tiers, three_tiers_as_all, three_tiers_as_check);
benchmark_group!(
    parsing,
    parse_throttle,
    parse_throttle_with_options,
    parse_all,
    parse_check
);
benchmark_main!(algorithms, tiers, parsing);
