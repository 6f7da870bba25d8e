//! A slot moves between primaries while callers race to use up the limits in it.

use crate::fixture::{assert_intact, assert_mirrors, keys, populate};
use crate::ledger::{HIGH_LIMIT, LOW_LIMIT, Ledger};
use crate::shards::{Router, Shards, TAGS, id, moved, slot};
use cellgate_testkit::{Server, wait_until};
use std::thread;

const TAG: &str = TAGS[0];

/// They call only during a step of the move, so that the limits last until the slot is on its way
/// however slow the machine is.
struct Callers {
    /// These share their keys, and use up their limits on the way.
    rivals: [(Router, Ledger); 3],
    /// This one never does, so it writes to the end.
    steady: (Router, Ledger),
}

impl Callers {
    fn new(shards: &Shards) -> Callers {
        let caller = |name, limit, seed| {
            let ledger = Ledger::new(&format!("{TAG}{name}:"), limit, seed);
            (Router::new(shards), ledger)
        };
        Callers {
            rivals: [1, 2, 3].map(|seed| caller("rivals", LOW_LIMIT, seed)),
            steady: caller("steady", HIGH_LIMIT, 4),
        }
    }

    /// Each caller makes one round of calls while `step` runs.
    fn during<T>(&mut self, step: impl FnOnce() -> T) -> T {
        thread::scope(|scope| {
            for (router, ledger) in self.rivals.iter_mut().chain([&mut self.steady]) {
                scope.spawn(|| ledger.round(|line| Ok(router.run(line))));
            }
            step()
        })
    }

    /// Uses up what is left of the rivals' limits, and counts what they were granted in all.
    #[track_caller]
    fn assert_exact(&mut self, owner: &Server) {
        for _ in 0..=LOW_LIMIT / self.rivals.len() as u32 {
            self.during(|| ());
        }
        let client = &mut owner.client();
        self.steady.1.assert_kept(client);
        let rivals = self.rivals.each_ref().map(|(_, ledger)| ledger);
        for (at, account) in rivals[0].accounts.iter().enumerate() {
            let admitted = rivals.iter().map(|rival| rival.accounts[at].admitted);
            assert_eq!(admitted.sum::<i64>(), LOW_LIMIT.into(), "{}", account.call);
            assert_eq!(account.used(client), LOW_LIMIT.into(), "{}", account.call);
        }
        for rival in rivals {
            rival.assert_bans_kept(client);
        }
    }
}

/// Runs `migrate` from the first primary to the second, and on to the third.
fn reshard(migrate: impl Fn(&mut Callers, &Server, &Server)) -> Callers {
    let shards = Shards::start();
    populate(&mut shards.primaries[0].client(), TAG);
    let mut callers = Callers::new(&shards);
    callers.during(|| ());
    for pair in shards.primaries.windows(2) {
        let (source, target) = (&pair[0], &pair[1]);
        migrate(&mut callers, source, target);
        let (probe, redirection) = (format!("CL.INSPECT {TAG}"), moved(TAG, target));
        for node in shards.nodes().filter(|node| node.port() != target.port()) {
            let client = &mut node.client();
            wait_until("every node names the new owner", || {
                client.run(&probe).matches(&redirection)
            });
        }
        assert_intact(&mut target.client(), TAG);
    }
    callers.assert_exact(&shards.primaries[2]);
    assert_mirrors(&shards.primaries[2], &shards.replicas[2]);
    callers
}

/// The steps of `redis-cli --cluster reshard`.
fn migrate_key_by_key(callers: &mut Callers, source: &Server, target: &Server) {
    const BATCH: usize = 10;
    let slot = slot(source, TAG);
    // Valkey passes each of these steps to the replica, and would wait only two seconds for it.
    let patience = if source.is_valkey() {
        "TIMEOUT 60000"
    } else {
        ""
    };
    let set_slot = |node: &Server, state: &str, other: &Server| {
        let line = format!("CLUSTER SETSLOT {slot} {state} {} {patience}", id(other));
        node.client().check(&line);
    };
    callers.during(|| set_slot(target, "IMPORTING", source));
    callers.during(|| set_slot(source, "MIGRATING", target));
    let client = &mut source.client();
    // In no order, so the keys of one call are for a while on both nodes.
    let left = keys(client, TAG);
    let migrate = format!(r#"MIGRATE 127.0.0.1 {} "" 0 60000 KEYS"#, target.port());
    for batch in left.chunks(BATCH) {
        callers.during(|| client.check(&format!("{migrate} {}", batch.join(" "))));
    }
    assert_eq!(keys(client, TAG), [""; 0]);
    let importer = &mut target.client();
    importer.check(&format!(
        "ASKING
         CL.CHECK {TAG}steady:counted:user user AND {TAG}new ip RULE /count => TRYAGAIN"
    ));
    for node in [target, source] {
        callers.during(|| set_slot(node, "NODE", target));
    }
}

/// Valkey 9 asks the source to move a slot, and Redis 8.4 the target.
fn migrate_atomically(callers: &mut Callers, source: &Server, target: &Server) {
    let (slot, target_id) = (slot(source, TAG), id(target));
    let (node, line) = match source.is_valkey() {
        true => (
            source,
            format!("CLUSTER MIGRATESLOTS SLOTSRANGE {slot} {slot} NODE {target_id}"),
        ),
        false => (target, format!("CLUSTER MIGRATION IMPORT {slot} {slot}")),
    };
    callers.during(|| node.client().check(&line));
    let client = &mut target.client();
    wait_until("the target has the slot", || {
        callers.during(|| client.run(&format!("EXISTS {TAG}")).matches("0"))
    });
}

#[test]
fn a_reshard_under_traffic_admits_exactly_the_limit() {
    let callers = reshard(migrate_key_by_key);
    assert!(callers.steady.0.times_asked > 0, "no call met a moved key");

    let server = Server::start();
    if server.is_valkey() || server.version() >= (8, 4) {
        reshard(migrate_atomically);
    }
}
