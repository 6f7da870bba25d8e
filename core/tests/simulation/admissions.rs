//! Never more than the limit allows: judged from a ledger of what was admitted, with no model.
//!
//! The parameters stay, the clock only advances, and nothing is refunded, forced or exempt.

use crate::call::Algorithm::*;
use crate::call::*;
use crate::generate::{self, Generate};
use crate::model::calendar;
use crate::seeds::{History, for_each_seed};
use cellgate_testkit::Simulated;
use fastrand::Rng;

#[derive(Clone, Copy, Debug)]
struct Admission {
    time: i128,
    units: i128,
    /// In milliseconds.
    delay: i128,
}

#[test]
fn no_algorithm_admits_more_than_its_limit() {
    for_each_seed(100, |rng, reached| {
        for algorithm in Algorithm::ALL {
            let tempo = generate::tempo(rng);
            let limit = generate::limit(rng, algorithm, tempo);
            let mut history = History::default();
            let ledger = admit_traffic(rng, limit, tempo, &mut history);
            for end in 1..=ledger.len() {
                check_latest(&limit, &ledger[..end]);
            }
            let total: i128 = ledger.iter().map(|it| it.units).sum();
            let has_refilled = total > 5 * limit.capacity;
            reached.note(algorithm.name(), "five limits' worth", has_refilled);
            if algorithm == LeakyBucket {
                check_slots(&limit, &ledger);
                let has_queued = ledger.iter().any(|it| it.delay > 0);
                reached.note(algorithm.name(), "a queue", has_queued);
            }
        }
    });
}

fn admit_traffic(rng: &mut Rng, limit: Limit, tempo: i128, log: &mut History) -> Vec<Admission> {
    let (mut server, mut ledger) = (Simulated::default(), Vec::new());
    for _ in 0..300 {
        let time = generate::later(rng, server.now.into(), tempo);
        server.now = time as u64;
        let clause = Clause {
            up_to: rng.percent(20),
            penalty: rng.percent(1).then_some(tempo),
            ..Clause::plain(0, limit, generate::charge(rng, &limit))
        };
        let command = Call::single(clause).to_string();
        log.push(server.now, &command);
        let reply = server.run(&command);
        if let Some(fields) = Fields::of(&reply).filter(|fields| !fields.limited) {
            let taken = reply.list().get(5).map(|taken| taken.int().into());
            ledger.push(Admission {
                time,
                units: taken.unwrap_or(clause.quantity),
                delay: fields.retry_after.max(0),
            });
        }
    }
    ledger
}

/// Checks every span that ends with the ledger's last admission.
fn check_latest(limit: &Limit, ledger: &[Admission]) {
    let Limit {
        capacity, period, ..
    } = *limit;
    let now = ledger[ledger.len() - 1].time;
    let units_since = |start: i128| -> i128 {
        let recent = ledger.iter().rev().take_while(|it| it.time >= start);
        recent.map(|it| it.units).sum()
    };
    let is_within = match limit.algorithm {
        Throttle | TokenBucket | LeakyBucket => is_within_rate(limit, ledger),
        SlidingWindow => units_since(now - period + 1) <= capacity,
        FixedWindow if limit.aligned => units_since(calendar::window(limit, now).start) <= capacity,
        FixedWindow => {
            let reopen = |start, time| if time >= start + period { time } else { start };
            units_since(ledger.iter().map(|it| it.time).reduce(reopen).unwrap()) <= capacity
        }
        SlidingCounter => {
            let elapsed = now % period;
            let current = units_since(now - elapsed);
            let previous = units_since(now - elapsed - period) - current;
            previous * (period - elapsed) + current * period <= capacity * period
        }
    };
    assert!(is_within, "too much was admitted by {now} under {limit:?}");
}

/// No span holds more than the capacity and the span's refill.
fn is_within_rate(limit: &Limit, ledger: &[Admission]) -> bool {
    let (now, mut units) = (ledger[ledger.len() - 1].time, 0);
    ledger.iter().rev().zip(0..).all(|(first, earlier_calls)| {
        units += first.units;
        // A stored time is rounded down, which forgives each call less than a nanosecond.
        let forgiven = match limit.algorithm {
            TokenBucket => 0,
            _ => earlier_calls,
        };
        (units - limit.capacity) * limit.period <= (now - first.time + forgiven) * limit.count
    })
}

/// Each request goes when the one before has drained: no sooner, and if it queued no later.
fn check_slots(limit: &Limit, ledger: &[Admission]) {
    let mut drained_at = 0;
    for admission in ledger {
        let slot = admission.time.max(drained_at);
        let delay = div_ceil(slot - admission.time, MILLISECOND);
        assert_eq!(admission.delay, delay, "{admission:?} under {limit:?}");
        drained_at = slot + admission.units * limit.period / limit.count;
    }
}
