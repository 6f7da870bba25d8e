//! Gateways that share one Redis.

use crate::harness::{Gateway, at_once, reset_round_trips, round_trips};
use cellgate_testkit::Server;

const SETTINGS: &str =
    "--gateways=2 --orders-rate=100/1h --feed-rate=100/1h --lease-size=8 --recheck-ms=3600000";

fn start_two(redis: &Server) -> [Gateway; 2] {
    let gateways = [(); 2].map(|()| Gateway::start(redis, SETTINGS));
    reset_round_trips(redis);
    gateways
}

/// Each gateway gets 200 requests, four at a time.
fn admitted_of_400(gateways: &[Gateway; 2], path: &str) -> usize {
    let outcomes = at_once(8, |thread| gateways[thread % 2].outcomes(path, 50)).concat();
    let count = |status| outcomes.iter().filter(|o| o.starts_with(status)).count();
    assert_eq!(count("200") + count("429"), 400);
    count("200")
}

#[test]
fn together_they_admit_the_limit_at_one_round_trip_a_request() {
    let redis = Server::start();
    assert_eq!(admitted_of_400(&start_two(&redis), "/orders"), 100);
    assert_eq!(round_trips(&redis), 400);
}

#[test]
fn together_they_admit_the_leased_limit_at_one_round_trip_a_batch() {
    let redis = Server::start();
    assert_eq!(admitted_of_400(&start_two(&redis), "/feed"), 100);
    // Twelve whole batches, a part of one, and a refusal for each gateway.
    assert_eq!(round_trips(&redis), 15);
}

#[test]
fn without_redis_their_shares_add_up_to_the_limit() {
    let mut redis = Server::start();
    let gateways = start_two(&redis);
    redis.kill();
    assert_eq!(admitted_of_400(&gateways, "/orders"), 100);
    assert_eq!(admitted_of_400(&gateways, "/feed"), 100);
}
