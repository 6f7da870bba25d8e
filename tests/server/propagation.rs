//! What reaches replicas, the AOF and WATCH, and what does not.

use crate::{every_limit, fill_window, server};
use cellgate_testkit::workload::{self, Windows, Workload};
use cellgate_testkit::{Server, wait_until};
use std::time::{Duration, SystemTime};

#[test]
fn a_replica_and_an_aof_replay_end_with_the_primarys_digest() {
    let logged =
        Server::builder().config("appendonly yes\nappendfsync no\nrepl-diskless-sync-delay 0");
    let mut primary = logged.clone().rules(workload::RULES).start();
    let replica = Server::builder()
        .without_module()
        .config(&format!("replicaof 127.0.0.1 {}", primary.port()))
        .start();
    let (mut client, mut follower) = (primary.client(), replica.client());
    replica.wait_until_linked_to_primary();

    fill_window(&mut client, "large", 150);
    Workload::new(1, "", Windows::Long).run(&mut client, 3000);
    client.check("WAIT 1 60000 => 1");
    let digest = client.digest();
    assert_eq!(follower.digest(), digest);
    primary.shutdown();
    primary.restart(&logged.without_module());
    assert_eq!(primary.client().digest(), digest);
}

#[test]
fn a_limit_that_ran_out_while_the_server_was_down_does_not_come_back() {
    let logged = Server::builder().config("appendonly yes");
    let mut server = logged.clone().start();
    server
        .client()
        .check("CL.THROTTLE brief 0 1 1 => 0 1 0 -1 1 \n CL.THROTTLE lasting 0 1 1d");
    let expired = SystemTime::now() + Duration::from_millis(2010);
    server.shutdown();
    wait_until("the limit has run out", || SystemTime::now() > expired);
    server.restart(&logged);
    server.client().check(
        "EXISTS brief => 0
         CL.THROTTLE brief 0 1 1 => 0 1 0 -1 1
         CL.THROTTLE lasting 0 1 1d => 1 1 0 * *",
    );
}

#[test]
fn only_a_change_is_propagated_and_trips_watch() {
    let server = server();
    let (mut client, mut watcher) = (server.client(), server.client());
    let mut changes = |call: &str| {
        watcher.check("WATCH k");
        let before = client.info("rdb_changes_since_last_save");
        client.run(call);
        watcher.check("MULTI \n PING");
        let tripped = watcher.run("EXEC").matches("nil");
        assert_eq!(
            client.info("rdb_changes_since_last_save") != before,
            tripped,
            "{call}"
        );
        tripped
    };
    let calls = ["5", "1", "0", "6", "1.5", "0 PEEK", "-1 PEEK"].map(every_limit);
    for kind in 0..calls[0].len() {
        let [spend, idle @ ..] = calls.each_ref().map(|calls| &calls[kind]);
        assert!(changes(spend), "{spend}");
        for call in idle
            .into_iter()
            .map(String::as_str)
            .chain(["CL.INSPECT k", "CL.OVERRIDE k CLEAR"])
        {
            assert!(!changes(call), "{call}");
        }
        assert!(changes("CL.OVERRIDE k DENY 1d") && changes("DEL k"));
    }
}

#[test]
fn a_charge_invalidates_a_clients_cached_copy() {
    let server = server();
    let (mut client, mut reader) = (server.client(), server.resp3_client());
    reader.check("CLIENT TRACKING on => OK");
    for call in every_limit("1") {
        client.check("FLUSHALL");
        reader.run("CL.INSPECT k");
        client.run(&format!("{call} PEEK"));
        assert_eq!(client.info("tracking_total_keys"), "1", "{call}");
        client.run(&call);
        assert_eq!(client.info("tracking_total_keys"), "0", "{call}");
    }
}
