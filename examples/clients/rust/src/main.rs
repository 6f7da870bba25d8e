//! Rate limits with redis-rs. Each user named makes one search and one export.

use redis::cluster::{ClusterClient, ClusterConnection};
use redis::cluster_routing::{MultipleNodeRoutingInfo, RoutingInfo};
use redis::{Client, Cmd, Connection, RedisResult, cmd};
use std::collections::HashMap;
use std::error::Error;
use std::time::Duration;

const TIMEOUT: Duration = Duration::from_secs(2);

/// The reply to any limit command. Waits are in seconds.
struct Decision {
    limited: bool,
    limit: u64,
    remaining: u64,
    retry_after: Option<u64>,
    reset_after: Option<u64>,
}

impl Decision {
    fn headers(&self) -> Vec<(&'static str, u64)> {
        let mut headers = vec![
            ("X-RateLimit-Limit", self.limit),
            ("X-RateLimit-Remaining", self.remaining),
        ];
        if let Some(wait) = self.reset_after {
            headers.push(("X-RateLimit-Reset", wait));
        }
        if let (true, Some(wait)) = (self.limited, self.retry_after) {
            headers.push(("Retry-After", wait));
        }
        headers
    }
}

enum Limiter {
    Server(Box<Connection>),
    Cluster(Box<ClusterConnection>),
}

impl Limiter {
    fn server(address: &str) -> RedisResult<Limiter> {
        let client = Client::open(format!("redis://{address}"))?;
        let connection = client.get_connection_with_timeout(TIMEOUT)?;
        connection.set_read_timeout(Some(TIMEOUT))?;
        Ok(Limiter::Server(connection.into()))
    }

    fn cluster(address: &str) -> RedisResult<Limiter> {
        let client = ClusterClient::builder([format!("redis://{address}")])
            .connection_timeout(TIMEOUT)
            .response_timeout(TIMEOUT)
            // A redirection needs one. Each retry after a timeout may be charged again.
            .retries(1)
            .build()?;
        Ok(Limiter::Cluster(client.get_connection()?.into()))
    }

    fn decide(&mut self, command: &Cmd) -> RedisResult<Decision> {
        let (limited, limit, remaining, retry, reset): (bool, u64, u64, i64, i64) = match self {
            Limiter::Server(connection) => command.query(connection)?,
            Limiter::Cluster(connection) => command.query(connection)?,
        };
        Ok(Decision {
            limited,
            limit,
            remaining,
            // -1 is no value.
            retry_after: retry.try_into().ok(),
            reset_after: reset.try_into().ok(),
        })
    }

    /// A burst of two, then one every ten minutes.
    fn search(&mut self, user: &str) -> RedisResult<Decision> {
        self.decide(cmd("CL.TOKENBUCKET").arg((format!("search:{user}"), 2, 1, "10m")))
    }

    /// Two an hour and ten a day. The braces keep both keys in one cluster slot.
    fn export(&mut self, user: &str) -> RedisResult<Decision> {
        let hourly = (format!("export:{{{user}}}:hour"), "SLIDINGWINDOW", 2, "1h");
        let daily = (format!("export:{{{user}}}:day"), "FIXEDWINDOW", 10, "1d");
        self.decide(cmd("CL.ALL").arg(hourly).arg("AND").arg(daily))
    }

    /// CL.STATS has no key and counts one node's calls, so each primary is asked.
    fn refusals(&mut self) -> RedisResult<u64> {
        type Stats = HashMap<String, u64>;
        let stats = cmd("CL.STATS");
        match self {
            Limiter::Server(connection) => Ok(stats.query::<Stats>(connection)?["limited"]),
            Limiter::Cluster(connection) => {
                let primaries = RoutingInfo::MultiNode((MultipleNodeRoutingInfo::AllMasters, None));
                let reply = connection.route_command(&stats, primaries)?;
                let by_address: HashMap<String, Stats> = redis::from_redis_value(reply)?;
                Ok(by_address.values().map(|stats| stats["limited"]).sum())
            }
        }
    }
}

fn show(request: &str, decision: &Decision) {
    print!("{request} {}", if decision.limited { 429 } else { 200 });
    for (name, value) in decision.headers() {
        print!(" | {name}: {value}");
    }
    println!();
}

fn main() -> Result<(), Box<dyn Error>> {
    let mut args = std::env::args().skip(1);
    let mut limiter = match (args.next().as_deref(), args.next()) {
        (Some("server"), Some(address)) => Limiter::server(&address)?,
        (Some("cluster"), Some(address)) => Limiter::cluster(&address)?,
        _ => return Err("usage: limit server|cluster HOST:PORT USER...".into()),
    };
    for user in args {
        show(&format!("{user} search"), &limiter.search(&user)?);
        show(&format!("{user} export"), &limiter.export(&user)?);
    }
    println!("refused so far: {}", limiter.refusals()?);
    Ok(())
}
