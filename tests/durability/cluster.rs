//! Routing and failover in a cluster.

use crate::fixture::{assert_mirrors, keys, populate};
use crate::shards::{PATIENT_TIMEOUT_MS, Router, Shards, TAGS, moved};
use crate::traffic::Crash;
use cellgate_testkit::workload::{self, ALGORITHMS, Windows, Workload, lasting};
use cellgate_testkit::{Reply, Server, script, wait_until};

#[test]
fn calls_are_routed_by_all_their_keys() {
    let shards = Shards::start();
    calls_across_slots_are_refused_and_charge_nothing(&shards);
    keyless_commands_act_on_the_node_that_gets_them(&shards);
    every_node_but_the_owner_redirects(&shards);
    untagged_keys_spread_over_the_primaries(&shards);
    for (primary, replica) in shards.pairs() {
        assert_mirrors(primary, replica);
    }
}

fn calls_across_slots_are_refused_and_charge_nothing(shards: &Shards) {
    let client = &mut shards.primaries[0].client();
    let here = TAGS[0];
    // The first of these is another slot of the same node.
    client.check("EXISTS {f} => 0");
    for away in ["{f}", TAGS[1]] {
        for (second, third) in [(away, here), (here, away)] {
            for algorithm in ALGORITHMS {
                let limit = format!("{algorithm} {}", lasting(algorithm, 5));
                client.check(&format!(
                    "CL.ALL {here}1 {limit} AND {second}2 {limit} 2 AND {third}3 {limit} \
                     => CROSSSLOT"
                ));
            }
            client.check(&format!(
                "CL.CHECK {here}1 user AND {second}2 ip 2 AND {third}3 global RULE /long/orders \
                 => CROSSSLOT"
            ));
        }
    }
    for node in shards.nodes() {
        node.client().check("DBSIZE => 0");
    }
}

fn keyless_commands_act_on_the_node_that_gets_them(shards: &Shards) {
    let is_scaled = |node: &Server| {
        let stats = node.client().run("CL.STATS");
        stats.field("rule:scale:/short/*").int() != 1000
    };
    for node in shards.nodes() {
        assert!(!is_scaled(node));
        node.client().check(
            "CL.RELOAD => 1..100
             CL.RULES
             CL.TOP
             CL.SCALE /short/* 0.5 1d => OK",
        );
        assert!(is_scaled(node));
    }
}

fn every_node_but_the_owner_redirects(shards: &Shards) {
    for (owner, tag) in shards.primaries.iter().zip(TAGS) {
        let redirection = moved(tag, owner);
        for other in shards.nodes().filter(|node| node.port() != owner.port()) {
            let client = &mut other.client();
            for line in Workload::new(1, tag, Windows::Long).take(200) {
                client.check(&format!("{line} => {redirection}"));
            }
        }
        populate(&mut owner.client(), tag);
    }
    for ((primary, replica), tag) in shards.pairs().zip(TAGS) {
        assert_mirrors(primary, replica);
        let client = &mut replica.client();
        client.check("READONLY");
        let banned = client.run(&format!("CL.INSPECT {tag}spent:banned"));
        assert_eq!(banned.field("override").to_string(), "deny");
    }
}

fn untagged_keys_spread_over_the_primaries(shards: &Shards) {
    let mut router = Router::new(shards);
    for number in 0..5 {
        let calls = workload::lasting_calls(&format!("untagged:{number}:"), 1);
        for call in &calls[..ALGORITHMS.len()] {
            let twice = format!("{call} => 0 1 0 -1 *\n{call} => 1 1 0 * *");
            script::check(&twice, |line| router.run(line));
        }
    }
    for primary in &shards.primaries {
        assert!(!keys(&mut primary.client(), "untagged:").is_empty());
    }
}

#[test]
fn spent_callers_stay_spent_and_bans_stay_after_a_cluster_failover() {
    let mut shards = Shards::start();
    let tag = TAGS[0];
    let crash = Crash::of(&mut shards.primaries[0], &shards.replicas[..1], tag);

    let set_timeout = |milliseconds: u32| {
        let set = format!("CONFIG SET cluster-node-timeout {milliseconds}");
        for survivor in shards.nodes().skip(1) {
            survivor.client().check(&set);
        }
    };
    set_timeout(3000);
    let successor = &shards.replicas[0];
    let client = &mut successor.client();
    wait_until("the replica is promoted", || {
        client.info("role") == "master"
    });
    set_timeout(PATIENT_TIMEOUT_MS);
    successor.wait_until_cluster_is_up();

    crash.assert_survived_by(successor);
    let redirection = Reply::Error(moved(tag, successor));
    let other = &mut shards.primaries[1].client();
    wait_until("the other primaries name the new one", || {
        other.run(&format!("CL.THROTTLE {tag} 1 1 1")) == redirection
    });
}
