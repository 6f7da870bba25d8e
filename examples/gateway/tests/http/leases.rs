//! Batches of the hot limit.

use crate::harness::{Gateway, at_once, reset_round_trips, round_trips};
use cellgate_testkit::{Server, wait_until};
use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};

/// Sends a request for /feed, and leaves its reply unread.
fn ask_for_feed(gateway: &Gateway) -> TcpStream {
    let mut stream = TcpStream::connect(&gateway.address).unwrap();
    let request = b"GET /feed HTTP/1.1\r\nhost: gateway\r\nconnection: close\r\n\r\n";
    stream.write_all(request).unwrap();
    stream
}

fn read_to_end(mut stream: TcpStream) -> String {
    let mut reply = String::new();
    stream.read_to_string(&mut reply).unwrap();
    reply
}

/// Holds the gateway's round trip open from the end of `ask` to the end of `meanwhile`.
fn during_a_round_trip<A, B>(
    redis: &Server,
    ask: impl FnOnce() -> A,
    meanwhile: impl FnOnce(A) -> B,
) -> B {
    let mut client = redis.client();
    client.check("CLIENT PAUSE 600000 WRITE");
    let asked = ask();
    wait_until("the gateway asks", || client.info("blocked_clients") == "1");
    let result = meanwhile(asked);
    client.check("CLIENT UNPAUSE");
    result
}

#[test]
fn one_round_trip_pays_for_a_batch_and_one_for_the_refusals() {
    let redis = Server::start();
    let gateway = Gateway::start(&redis, "--feed-rate=25/1h --recheck-ms=3600000");
    reset_round_trips(&redis);
    for number in 0..25 {
        let response = gateway.get("/feed");
        let source = if number % 10 == 0 { "redis" } else { "lease" };
        assert_eq!(response.outcome(), format!("200 {source}"));
        assert_eq!(response.number("x-ratelimit-remaining"), 24 - number);
    }
    assert_eq!(gateway.get("/feed").outcome(), "429 redis");
    for refused in at_once(8, |_| gateway.get("/feed")) {
        assert_eq!(refused.outcome(), "429 lease");
        assert!((3000..=3600).contains(&refused.number("retry-after")));
    }
    assert_eq!(round_trips(&redis), 4);
}

#[test]
fn concurrent_requests_share_one_round_trip() {
    let redis = Server::start();
    let gateway = Gateway::start(&redis, "--lease-size=30");
    reset_round_trips(&redis);
    let ask = || at_once(30, |_| ask_for_feed(&gateway));
    let waiting = during_a_round_trip(&redis, ask, |waiting| {
        // Connections are accepted in order, so the gateway now has all the earlier ones.
        assert_eq!(gateway.get("/no-such-route").status, 404);
        waiting
    });
    for stream in waiting {
        assert!(read_to_end(stream).starts_with("HTTP/1.1 200"));
    }
    assert_eq!(round_trips(&redis), 1);
}

#[test]
fn a_client_that_hangs_up_does_not_lose_the_batch() {
    let redis = Server::start();
    let gateway = Gateway::start(&redis, "--feed-rate=10/1h");
    let hang_up = |stream: TcpStream| {
        stream.shutdown(Shutdown::Write).unwrap();
        assert_eq!(read_to_end(stream), "");
    };
    during_a_round_trip(&redis, || ask_for_feed(&gateway), hang_up);
    assert_eq!(gateway.outcomes("/feed", 9), ["200 lease"; 9]);
    assert_eq!(gateway.get("/feed").status, 429);
}

#[test]
fn a_batch_does_not_outlive_its_window() {
    let redis = Server::start();
    let gateway = Gateway::start(&redis, "--feed-rate=100/500ms --recheck-ms=3600000");
    assert_eq!(gateway.get("/feed").outcome(), "200 redis");
    let mut client = redis.client();
    let read = "CL.FIXEDWINDOW {gateway}:api:feed 100 500ms 0";
    wait_until("the window ends", || {
        client.run(read).matches("0 100 100 -1 0")
    });
    assert_eq!(gateway.get("/feed").outcome(), "200 redis");
}

#[test]
fn a_lifted_refusal_is_noticed() {
    let redis = Server::start();
    let gateway = Gateway::start(&redis, "--feed-rate=1/1h");
    assert_eq!(gateway.outcomes("/feed", 2), ["200 redis", "429 redis"]);
    redis.client().check("DEL {gateway}:api:feed => 1");
    gateway.wait_for("/feed", "200 redis");
}
