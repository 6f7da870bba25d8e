//! Many connections at once.

use cellgate_testkit::Server;
use cellgate_testkit::workload::{ALGORITHMS, lasting, lasting_calls};
use std::sync::Barrier;

/// How many of 50 connections' 10 calls each are admitted.
fn race(server: &Server, call: &str) -> usize {
    let start = Barrier::new(50);
    let racer = || {
        let mut client = server.client();
        start.wait();
        (0..10).filter(|_| client.run(call).ints()[0] == 0).count()
    };
    std::thread::scope(|scope| {
        let racers: Vec<_> = (0..50).map(|_| scope.spawn(racer)).collect();
        racers.into_iter().map(|racer| racer.join().unwrap()).sum()
    })
}

#[test]
fn exactly_the_limit_is_admitted() {
    let server = Server::builder()
        .rules("rules: [{resource: r, limit: {u: 123/day}}]")
        .start();
    for call in lasting_calls("", 123)
        .iter()
        .map(String::as_str)
        .chain(["CL.CHECK k u RULE r"])
    {
        assert_eq!(race(&server, call), 123, "{call}");
    }
}

#[test]
fn no_key_is_charged_for_a_call_that_another_refuses() {
    let server = Server::start();
    let roomy = ALGORITHMS.map(|name| format!("{name} {name} {}", lasting(name, 1000)));
    let call = format!(
        "CL.ALL {} AND narrow FIXEDWINDOW 77 1d",
        roomy.join(" AND ")
    );
    assert_eq!(race(&server, &call), 77);
    for name in ALGORITHMS {
        server.client().check(&format!(
            "CL.{name} {name} {} 0 => 0 1000 923 * *",
            lasting(name, 1000)
        ));
    }
}
