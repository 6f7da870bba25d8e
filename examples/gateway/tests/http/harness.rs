//! Starts a gateway and sends it requests.

use cellgate_testkit::{Server, wait_until};
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::Duration;
use tempfile::NamedTempFile;
use ureq::http::{HeaderMap, Request};

/// Nothing times out or refills during a test, and no limit is met, unless the test says so.
const GENEROUS: [&str; 9] = [
    "--listen=127.0.0.1:0",
    "--timeout-ms=60000",
    "--recheck-ms=20",
    "--user-rate=1000/1000h",
    "--address-rate=1000/1h",
    "--orders-rate=1000/1h",
    "--report-rate=1000/1h",
    "--feed-rate=1000/1h",
    "--lease-size=10",
];

/// Dropping it stops the process.
pub struct Gateway {
    process: Child,
    log: NamedTempFile,
    pub address: String,
    agent: ureq::Agent,
}

impl Gateway {
    /// `settings` are `--name=value` words.
    pub fn start(redis: &Server, settings: &str) -> Gateway {
        Gateway::start_at(&format!("redis://127.0.0.1:{}", redis.port()), settings)
    }

    pub fn start_at(redis_url: &str, settings: &str) -> Gateway {
        let is_unset = |default: &&str| !settings.contains(default.split('=').next().unwrap());
        let log = NamedTempFile::new().unwrap();
        let mut process = Command::new(env!("CARGO_BIN_EXE_gateway"))
            .env("GATEWAY_REDIS_URL", redis_url)
            .args(GENEROUS.into_iter().filter(is_unset))
            .args(settings.split_whitespace())
            .stdout(Stdio::piped())
            .stderr(log.reopen().unwrap())
            .spawn()
            .unwrap();
        let first_line = BufReader::new(process.stdout.take().unwrap())
            .lines()
            .next();
        let agent = ureq::Agent::config_builder()
            .http_status_as_error(false)
            .proxy(None)
            .timeout_global(Some(Duration::from_secs(120)));
        let mut gateway = Gateway {
            process,
            log,
            address: String::new(),
            agent: agent.build().into(),
        };
        gateway.address = first_line.expect("the gateway must start").unwrap();
        gateway.address = gateway.address.replace("listening on http://", "");
        gateway
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(self.log.path()).unwrap()
    }

    pub fn send(&self, method: &str, path: &str, headers: &[(&str, &str)]) -> Response {
        let url = format!("http://{}{path}", self.address);
        let mut request = Request::builder().method(method).uri(url);
        for &(name, value) in headers {
            request = request.header(name, value);
        }
        let response = self.agent.run(request.body(()).unwrap()).unwrap();
        let (head, mut body) = response.into_parts();
        Response {
            status: head.status.as_u16(),
            headers: head.headers,
            body: body.read_to_string().unwrap().trim_end().to_owned(),
        }
    }

    pub fn get(&self, path: &str) -> Response {
        self.send("GET", path, &[])
    }

    pub fn post_message(&self) -> Response {
        self.send("POST", "/messages", &[])
    }

    pub fn order_as(&self, user: &str) -> Response {
        self.send("GET", "/orders", &[("x-user", user)])
    }

    /// The outcomes of `count` requests in a row.
    pub fn outcomes(&self, path: &str, count: usize) -> Vec<String> {
        (0..count).map(|_| self.get(path).outcome()).collect()
    }

    #[track_caller]
    pub fn wait_for(&self, path: &str, outcome: &str) {
        wait_until(outcome, || self.get(path).outcome() == outcome);
    }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
        if thread::panicking() {
            eprintln!("log of the gateway:\n{}", self.log());
        }
    }
}

#[derive(Debug)]
pub struct Response {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: String,
}

impl Response {
    pub fn header(&self, name: &str) -> Option<&str> {
        Some(self.headers.get(name)?.to_str().unwrap())
    }

    #[track_caller]
    pub fn number(&self, name: &str) -> u64 {
        self.header(name).expect(name).parse().unwrap()
    }

    /// The status and what decided it, such as `429 redis`.
    pub fn outcome(&self) -> String {
        let source = self.header("x-ratelimit-source").unwrap_or("undecided");
        format!("{} {source}", self.status)
    }
}

/// Runs `job(0)` to `job(count - 1)`, each on a thread of its own.
pub fn at_once<T: Send>(count: usize, job: impl Fn(usize) -> T + Sync) -> Vec<T> {
    let job = &job;
    thread::scope(|scope| {
        let threads: Vec<_> = (0..count).map(|n| scope.spawn(move || job(n))).collect();
        threads.into_iter().map(|t| t.join().unwrap()).collect()
    })
}

/// The module commands that the server has run, by its own count. Each new connection adds one.
pub fn round_trips(redis: &Server) -> u64 {
    let stats = redis.client().run("INFO commandstats").to_string();
    let calls = |line: &str| {
        let (_, counts) = line.strip_prefix("cmdstat_cl.")?.split_once(":calls=")?;
        Some(counts.split(',').next()?.parse::<u64>().unwrap())
    };
    stats.to_lowercase().lines().filter_map(calls).sum()
}

pub fn reset_round_trips(redis: &Server) {
    redis.client().check("CONFIG RESETSTAT => OK");
}
