//! How many ids a key remembers, and for how long they take up room.

use cellgate_core::memory::{MemoryKey, Value};
use cellgate_core::store::Write;
use cellgate_testkit::{MILLISECOND, SECOND, Simulated};

const RULES: &str = "rules: [{resource: r, limit: {u: 1000000/month}}]";
const CALLS: [&str; 2] = ["CL.FIXEDWINDOW k 1000000 1mo", "CL.CHECK k u RULE r"];

fn size(limiter: &mut Simulated) -> usize {
    match &limiter.key(b"k").value {
        Value::String(bytes) => bytes.len(),
        _ => 0,
    }
}

/// The units that remain after `call`, whose last word is an option, has had each id.
fn with_each(limiter: &mut Simulated, call: &str, ids: std::ops::Range<usize>) -> i64 {
    let words: Vec<_> = call.split(' ').map(str::as_bytes).collect();
    let remaining = ids.map(|id| {
        limiter.now += MILLISECOND / 10;
        let reply = limiter.call(&[&words[..], &[id.to_string().as_bytes()]].concat());
        reply.list()[2].int()
    });
    remaining.last().unwrap()
}

#[test]
fn a_hundred_thousand_are_remembered_and_their_room_comes_back() {
    for call in CALLS {
        let (limiter, with_id) = (&mut Simulated::with_rules(RULES), format!("{call} ID"));
        for count in (100..=100_000).step_by(100) {
            with_each(limiter, &with_id, count - 100..count);
            assert!(
                count < 300 || size(limiter) <= 51 * count,
                "{count}: {}",
                size(limiter)
            );
        }
        assert_eq!(with_each(limiter, &with_id, 0..100_000), 900_000);
        limiter.now += 601 * SECOND;
        limiter.check(&format!("{call} => 0 1000000 899999 -1 *"));
        assert!(size(limiter) < 64, "{call}: {}", size(limiter));
    }
}

#[test]
fn past_its_bound_a_key_forgets_the_oldest() {
    let (limiter, call) = (&mut Simulated::default(), format!("{} ID", CALLS[0]));
    with_each(limiter, &call, 0..480_000);
    assert!(size(limiter) < 14 << 20);
    assert_eq!(with_each(limiter, &call, 380_000..480_000), 520_000);
    let forgotten = 520_000 - with_each(limiter, &call, 0..1000);
    assert!(forgotten > 700, "{forgotten}");
}

#[test]
fn settling_frees_the_room_of_ids_that_were_to_be_kept_long() {
    let leases = "CL.CONCURRENCY k 100000 1d";
    for (call, keep) in [(CALLS[0], " KEEP 1d"), (CALLS[1], " KEEP 1d"), (leases, "")] {
        let limiter = &mut Simulated::with_rules(RULES);
        with_each(limiter, &format!("{call}{keep} ID"), 0..5000);
        with_each(limiter, &format!("{call} SETTLE"), 1..5000);
        limiter.now += 62 * SECOND;
        limiter.check(&format!("{call} ID next"));
        assert!(size(limiter) < 200, "{call}: {}", size(limiter));
    }
}

#[test]
fn an_id_has_up_to_256_bytes() {
    let (call, id) = (CALLS[0], "x".repeat(255));
    Simulated::default().check(&format!(
        "{call} ID {id}a => 0 * 999999 -1 *
         {call} ID {id}b => 0 * 999998 -1 *
         {call} ID {id}a => 0 * 999998 -1 *
         {call} ID {id}ab => ERR an id must be 1 to 256 bytes"
    ));
}

const THREE: &str = "CL.ALL a SLIDINGWINDOW 9000000 1d AND b SLIDINGWINDOW 9000000 1d AND k SLIDINGWINDOW 9000000 1d";

/// How many keys the latest call wrote whole.
fn rewritten(limiter: &Simulated) -> usize {
    let is_whole = |(_, write): &&(usize, Write)| matches!(write, Write::Set { .. });
    limiter.writes().iter().filter(is_whole).count()
}

#[test]
fn keys_with_the_same_ids_grow_and_shrink_in_different_calls() {
    let (limiter, call) = (&mut Simulated::default(), format!("{THREE} ID"));
    with_each(limiter, &call, 0..5000);
    let mut growths = [0; 4];
    for id in 5000..30_000 {
        with_each(limiter, &call, id..id + 1);
        growths[rewritten(limiter)] += 1;
    }
    assert!(growths[1] >= 15 && growths[2..] == [0, 0], "{growths:?}");

    limiter.now += 601 * SECOND;
    for still_large in [2, 1, 0] {
        limiter.check(THREE);
        let is_large =
            |key: &&MemoryKey| matches!(&key.value, Value::String(bytes) if bytes.len() > 1024);
        assert_eq!(limiter.keys.values().filter(is_large).count(), still_large);
    }
}

#[test]
fn neither_steady_traffic_nor_a_lock_rewrites_many_ids() {
    let (limiter, call) = (
        &mut Simulated::default(),
        format!("{} KEEP 1s ID", CALLS[0]),
    );
    // These leave the key with a little more room than the later ones need.
    with_each(limiter, &format!("{} KEEP 1100ms ID", CALLS[0]), 0..20_000);
    for id in 20_000..60_000 {
        with_each(limiter, &call, id..id + 1);
        assert_eq!(rewritten(limiter), 0, "{id}");
    }
    limiter.check("CL.FIXEDWINDOW k 1 1mo PENALTY 10ms => 1 1 0 * *");
    assert_eq!((limiter.writes().len(), rewritten(limiter)), (1, 0));
    limiter.check("CL.OVERRIDE k SCALE 2 20ms \n sleep 0.02");
    limiter.check(&format!("{} => 0 1000000 939999 -1 *", CALLS[0]));
    assert_eq!(rewritten(limiter), 0);
}

#[test]
fn a_subject_grows_behind_many_ids_without_moving_them() {
    let rule = |n| format!("- {{resource: r{n}, limit: {{u: 1000000/month}}}}\n");
    let rules = format!("rules:\n{}", (0..300).map(rule).collect::<String>());
    let (limiter, call) = (
        &mut Simulated::with_rules(&rules),
        "CL.CHECK k u RULE r0 ID",
    );
    with_each(limiter, call, 0..2000);
    for remaining in [999_999, 999_998] {
        for n in 1..300 {
            limiter.check(&format!(
                "CL.CHECK k u RULE r{n} => 0 1000000 {remaining} -1 *"
            ));
            assert_eq!(rewritten(limiter), 0, "{n}");
        }
    }
    assert_eq!(with_each(limiter, call, 0..2000), 998_000);
}
