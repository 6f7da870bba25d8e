//! A connection to a real server.

use crate::{Reply, script};
use redis::{ConnectionLike, RedisResult};
use std::time::Duration;

pub struct Client {
    pub connection: redis::Connection,
}

impl Client {
    /// `query` is the query part of the connection's URL.
    pub fn connect(port: u16, query: &str) -> RedisResult<Client> {
        let client = redis::Client::open(format!("redis://127.0.0.1:{port}/{query}"))?;
        let connection = client.get_connection()?;
        connection.set_read_timeout(Some(Duration::from_secs(120)))?;
        Ok(Client { connection })
    }

    /// The error is a broken connection. An error reply is a `Reply::Error`.
    pub fn try_call(&mut self, args: &[impl AsRef<[u8]>]) -> RedisResult<Reply> {
        let packed = command(args).get_packed_command();
        Ok(self.connection.req_packed_command(&packed)?.into())
    }

    #[track_caller]
    pub fn call(&mut self, args: &[impl AsRef<[u8]>]) -> Reply {
        self.try_call(args).expect("the server must answer")
    }

    /// See [`script::split`].
    #[track_caller]
    pub fn run(&mut self, line: &str) -> Reply {
        self.call(&script::split(line))
    }

    /// Sends all the commands before it reads the replies.
    #[track_caller]
    pub fn pipeline<A: AsRef<[u8]>>(&mut self, commands: &[Vec<A>]) -> Vec<Reply> {
        let pack = |args: &Vec<A>| command(args).get_packed_command();
        let packed = commands.iter().map(pack).collect::<Vec<_>>().concat();
        self.connection.send_packed_command(&packed).unwrap();
        let receive = |_| self.connection.recv_response().unwrap().into();
        commands.iter().map(receive).collect()
    }

    /// See [`script::check`].
    #[track_caller]
    pub fn check(&mut self, lines: &str) {
        script::check(lines, |line| self.run(line));
    }

    /// Covers every key and value, and which keys expire.
    #[track_caller]
    pub fn digest(&mut self) -> String {
        let digest = self.run("DEBUG DIGEST").to_string();
        assert_eq!(digest.len(), 40, "{digest}");
        digest
    }

    /// One field of `INFO everything`.
    #[track_caller]
    pub fn info(&mut self, field: &str) -> String {
        let info = self.run("INFO everything").to_string();
        let mut lines = info.lines();
        let value = lines.find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
        value.expect("a field of INFO").to_owned()
    }
}

fn command(args: &[impl AsRef<[u8]>]) -> redis::Cmd {
    let mut command = redis::Cmd::new();
    for arg in args {
        command.arg(arg.as_ref());
    }
    command
}
