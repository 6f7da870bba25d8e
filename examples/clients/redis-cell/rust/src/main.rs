//! A program written for redis-cell, with the redis-cell-rs crate.

use redis::cluster::ClusterClient;
use redis::{Client, ConnectionLike};
use redis_cell_rs::{Cmd, Key, Policy, Verdict};
use std::error::Error;

const POLICY: Policy = Policy::from_tokens_per_hour(6).max_burst(1);

fn main() -> Result<(), Box<dyn Error>> {
    let mut args = std::env::args().skip(1);
    let mode = args.next();
    let url = args.next().map(|address| format!("redis://{address}"));
    let mut connection: Box<dyn ConnectionLike> = match (mode.as_deref(), url) {
        (Some("server"), Some(url)) => Box::new(Client::open(url)?.get_connection()?),
        (Some("cluster"), Some(url)) => Box::new(ClusterClient::new([url])?.get_connection()?),
        _ => return Err("usage: throttle server|cluster HOST:PORT USER...".into()),
    };

    for user in args {
        let throttle = redis::Cmd::from(Cmd::new(&Key::Str(&user), &POLICY));
        match throttle.query(connection.as_mut())? {
            Verdict::Allowed(state) => println!(
                "{user} allowed: {} of {} left, full in {} s",
                state.remaining, state.total, state.reset_after
            ),
            Verdict::Blocked(state) => println!("{user} refused: retry in {} s", state.retry_after),
        }
    }
    Ok(())
}
