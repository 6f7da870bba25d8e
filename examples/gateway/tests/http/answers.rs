//! Refusing, queueing and degrading.

use crate::harness::{Gateway, at_once};
use cellgate_testkit::Server;
use std::time::{Duration, Instant};

#[test]
fn a_refusal_is_429_with_headers_and_spares_the_backend() {
    let redis = Server::start();
    let gateway = Gateway::start(&redis, "--orders-rate=2/1h");
    for (status, remaining) in [(200, 1), (200, 0), (429, 0)] {
        let response = gateway.get("/orders");
        assert_eq!(response.status, status);
        assert_eq!(response.number("x-ratelimit-limit"), 2);
        assert_eq!(response.number("x-ratelimit-remaining"), remaining);
        assert!((3000..=3600).contains(&response.number("x-ratelimit-reset")));
        match status {
            429 => assert!((3000..=3600).contains(&response.number("retry-after"))),
            _ => assert_eq!(response.header("retry-after"), None),
        }
    }
    assert_eq!(gateway.get("/report").body, "report 3");
}

/// Checks only that no request is early, which holds however slow the machine is.
pub fn assert_messages_are_paced(gateway: &Gateway, gap: Duration, outcome: &str) {
    let start = Instant::now();
    let mut finished = at_once(5, |_| {
        assert_eq!(gateway.post_message().outcome(), outcome);
        start.elapsed()
    });
    finished.sort();
    for (place, elapsed) in (0..).zip(finished) {
        assert!(elapsed >= gap * place, "number {place} after {elapsed:?}");
    }
}

#[test]
fn a_burst_leaves_the_queue_evenly() {
    let redis = Server::start();
    let gateway = Gateway::start(&redis, "--messages-rate=4/1s --queue-length=5");
    assert_messages_are_paced(&gateway, Duration::from_millis(250), "200 redis");
}

#[test]
fn a_full_queue_refuses_without_sleeping() {
    let redis = Server::start();
    let gateway = Gateway::start(&redis, "--messages-rate=1/1h --queue-length=3");
    let two_waiting = "CL.LEAKYBUCKET {gateway}:api:messages 3 1 1h 2 => 0 3 0 * *";
    assert_eq!(gateway.post_message().body, "message 1");
    redis.client().check(two_waiting);
    let refused = gateway.post_message();
    assert_eq!(refused.status, 429);
    assert!((3000..=3600).contains(&refused.number("retry-after")));
}

#[test]
fn over_the_limit_the_latest_report_is_served_again() {
    let redis = Server::start();
    let gateway = Gateway::start(&redis, "--report-rate=2/1h");
    for (body, is_cached) in [("report 1", false), ("report 2", false), ("report 2", true)] {
        let response = gateway.get("/report");
        assert_eq!((response.status, response.body.as_str()), (200, body));
        assert_eq!(response.header("age").is_some(), is_cached);
        assert_eq!(response.header("retry-after"), None);
    }
    assert_eq!(gateway.get("/orders").body, "orders 3");

    let with_nothing_cached = Gateway::start(&redis, "--report-rate=2/1h");
    assert_eq!(with_nothing_cached.get("/report").status, 429);
}
