//! The command line.

use crate::limit::Rate;
use axum::http::HeaderName;
use cellgate_core::MAX_UNITS;
use clap::builder::{RangedU64ValueParser, TypedValueParser};
use std::net::SocketAddr;
use std::num::{NonZeroU64, NonZeroUsize};
use std::time::Duration;

/// An HTTP gateway that limits requests with cellgate. A RATE is amount/period, such as 100/1m.
#[derive(clap::Parser)]
pub struct Config {
    /// Where to serve HTTP
    #[arg(long, default_value = "127.0.0.1:8080")]
    pub listen: SocketAddr,
    /// The server; give one with a password in the environment
    #[arg(long, env = "GATEWAY_REDIS_URL", hide_env_values = true)]
    #[arg(default_value = "redis://127.0.0.1:6379")]
    pub redis_url: String,
    /// How long a request waits for Redis before local limits take over
    #[arg(long = "timeout-ms", default_value = "100", value_parser = milliseconds())]
    pub timeout: Duration,
    /// How long before Redis is asked again after a failed connection or a refused lease
    #[arg(long = "recheck-ms", default_value = "1000", value_parser = milliseconds())]
    pub recheck: Duration,

    /// Take the user from this header, which an authenticating proxy must overwrite
    #[arg(long, value_name = "NAME")]
    pub user_header: Option<HeaderName>,
    /// Take the client's address from this header, which a proxy must overwrite
    #[arg(long, value_name = "NAME")]
    pub address_header: Option<HeaderName>,
    /// Users who skip the user and address limits, separated by commas
    #[arg(long, value_name = "USERS", value_delimiter = ',')]
    #[arg(requires = "user_header")]
    pub exempt_users: Vec<String>,

    /// For each user
    #[arg(long, value_name = "RATE", default_value = "10/1s")]
    pub user_rate: Rate,
    /// For each address
    #[arg(long, value_name = "RATE", default_value = "100/1m")]
    pub address_rate: Rate,
    /// For all callers of /orders
    #[arg(long, value_name = "RATE", default_value = "1000/1s")]
    pub orders_rate: Rate,
    /// The pace at which /messages reach the backend
    #[arg(long, value_name = "RATE", default_value = "5/1s")]
    pub messages_rate: Rate,
    /// How many /messages the queue holds
    #[arg(long, default_value = "20", value_parser = units())]
    pub queue_length: u64,
    /// For fresh replies to /report
    #[arg(long, value_name = "RATE", default_value = "2/10s")]
    pub report_rate: Rate,
    /// For all callers of /feed
    #[arg(long, value_name = "RATE", default_value = "10000/1s")]
    pub feed_rate: Rate,
    /// How many /feed requests one round trip pays for
    #[arg(long, default_value = "100", value_parser = units())]
    pub lease_size: u64,

    /// How many gateways share the limits; without Redis, each enforces its share
    #[arg(long, default_value = "1")]
    pub gateways: NonZeroU64,
    /// The most keys that local limits keep
    #[arg(long, default_value = "100000")]
    pub local_keys: NonZeroUsize,
}

fn milliseconds() -> impl TypedValueParser<Value = Duration> {
    RangedU64ValueParser::new()
        .range(1..=3_600_000)
        .map(Duration::from_millis)
}

fn units() -> RangedU64ValueParser {
    RangedU64ValueParser::new().range(1..=MAX_UNITS)
}

#[cfg(test)]
mod tests {
    use super::*;
    use clap::Parser;

    #[test]
    fn listens_on_loopback_by_default() {
        assert!(Config::parse_from(["gateway"]).listen.ip().is_loopback());
    }

    #[test]
    fn bad_settings_stop_the_start() {
        for setting in [
            "--user-rate=10",
            "--user-rate=0/1s",
            "--user-rate=ten/1s",
            "--user-rate=10/soon",
            "--lease-size=0",
            "--timeout-ms=0",
            "--gateways=0",
            "--exempt-users=ops",
        ] {
            let parsed = Config::try_parse_from(["gateway", setting]);
            assert!(parsed.is_err(), "{setting}");
        }
    }
}
