//! Starting and stopping one server.

use crate::{Client, library, wait_until};
use std::ffi::OsString;
use std::fs::{self, File};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};
use tempfile::TempDir;

/// A free port whose cluster bus port is free too. Both lie below the ephemeral range.
/// Ports are taken in turn, so no test gets that of a server which another has just killed.
pub fn free_port() -> u16 {
    static NEXT: LazyLock<AtomicU32> = LazyLock::new(|| fastrand::u32(..10_000).into());
    let is_free = |port| TcpListener::bind(("127.0.0.1", port)).is_ok();
    std::iter::repeat_with(|| 11_000 + (NEXT.fetch_add(1, Ordering::Relaxed) % 10_000) as u16)
        .find(|&port| is_free(port) && is_free(port + 10_000))
        .unwrap()
}

#[derive(Clone)]
pub struct Builder {
    command: Vec<OsString>,
    library: Option<PathBuf>,
    rules: Option<Vec<u8>>,
    config: String,
    is_sentinel: bool,
}

impl Builder {
    /// Adds a line to the server's configuration file.
    pub fn config(mut self, line: &str) -> Self {
        self.config += &format!("{line}\n");
        self
    }

    /// Loads the module with a rules file of this content.
    pub fn rules(mut self, content: impl AsRef<[u8]>) -> Self {
        self.rules = Some(content.as_ref().to_vec());
        self
    }

    pub fn library(mut self, path: impl Into<PathBuf>) -> Self {
        self.library = Some(path.into());
        self
    }

    pub fn without_module(mut self) -> Self {
        self.library = None;
        self
    }

    /// Runs the server program as a Sentinel.
    pub fn sentinel(mut self) -> Self {
        self.is_sentinel = true;
        self.without_module()
    }

    pub fn program(mut self, path: impl Into<OsString>) -> Self {
        *self.command.last_mut().unwrap() = path.into();
        self
    }

    /// Runs the server under another program, such as valgrind.
    pub fn under(mut self, wrapper: &[&str]) -> Self {
        self.command.splice(..0, wrapper.iter().map(OsString::from));
        self
    }

    #[track_caller]
    pub fn start(self) -> Server {
        match self.try_start() {
            Ok(server) => server,
            Err(log) => panic!("the server did not start:\n{log}"),
        }
    }

    /// The error is the log of a server that exited.
    pub fn try_start(self) -> Result<Server, String> {
        loop {
            let mut server = Server {
                dir: tempfile::tempdir().unwrap(),
                port: free_port(),
                process: None,
            };
            match server.launch(&self) {
                // Another test took the port first.
                Err(log) if log.contains("Address already in use") => {}
                result => return result.map(|()| server),
            }
        }
    }
}

/// A server with a directory of its own. Dropping it stops the process.
pub struct Server {
    dir: TempDir,
    port: u16,
    process: Option<Child>,
}

impl Server {
    pub fn builder() -> Builder {
        let program = std::env::var_os("CELLGATE_SERVER").unwrap_or("redis-server".into());
        Builder {
            command: vec![program],
            library: Some(library().into()),
            rules: None,
            config: String::new(),
            is_sentinel: false,
        }
    }

    /// A server with the module and nothing else.
    #[track_caller]
    pub fn start() -> Server {
        Server::builder().start()
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    pub fn pid(&self) -> u32 {
        self.process.as_ref().expect("a running server").id()
    }

    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    pub fn rules_path(&self) -> PathBuf {
        self.dir().join("rules.yaml")
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.dir().join("log")).unwrap()).into_owned()
    }

    pub fn client(&self) -> Client {
        Client::connect(self.port, "").unwrap()
    }

    pub fn resp3_client(&self) -> Client {
        Client::connect(self.port, "?protocol=resp3").unwrap()
    }

    /// Major and minor version. Valkey reports the Redis version that it is compatible with.
    pub fn version(&self) -> (u32, u32) {
        let version = self.client().info("redis_version");
        let mut parts = version.split('.').map(|part| part.parse().unwrap());
        (parts.next().unwrap(), parts.next().unwrap())
    }

    pub fn is_valkey(&self) -> bool {
        let info = self.client().run("INFO server").to_string();
        info.contains("valkey_version:")
    }

    pub fn has_io_threads(&self) -> bool {
        let threads = self.client().run("CONFIG GET io-threads");
        !threads.matches("io-threads 1")
    }

    /// Whether the module tells a server that is no cluster node of only a call's first key.
    pub fn sees_only_first_keys(&self) -> bool {
        (self.is_valkey() || self.version() >= (8, 0)) && self.has_io_threads()
    }

    /// `kill -9`. The directory stays, for `restart`.
    pub fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            process.kill().unwrap();
            process.wait().unwrap();
        }
    }

    /// A clean exit, without a snapshot.
    pub fn shutdown(&mut self) {
        // The reply is a closed connection.
        drop(self.client().try_call(&["SHUTDOWN", "NOSAVE"]));
        self.process.take().unwrap().wait().unwrap();
    }

    /// Kills the server if it runs, and starts `builder` in its directory and on its port.
    #[track_caller]
    pub fn restart(&mut self, builder: &Builder) {
        self.kill();
        if let Err(log) = self.launch(builder) {
            panic!("the server did not restart:\n{log}");
        }
    }

    fn write_config(&self, builder: &Builder) -> PathBuf {
        let mut config = format!(
            "bind 127.0.0.1\nport {}\ndir {:?}\nsave \"\"\n",
            self.port,
            self.dir()
        );
        if knows_protected_commands(builder) {
            config += "enable-debug-command yes\nenable-module-command yes\n";
        }
        if let Some(library) = &builder.library {
            config += &format!("loadmodule {library:?}");
            if let Some(rules) = &builder.rules {
                fs::write(self.rules_path(), rules).unwrap();
                config += &format!(" rules-file {:?}", self.rules_path());
            }
            config += "\n";
        }
        let path = self.dir().join("redis.conf");
        fs::write(&path, config + &builder.config).unwrap();
        path
    }

    fn launch(&mut self, builder: &Builder) -> Result<(), String> {
        let log = File::create(self.dir().join("log")).unwrap();
        let more_args = std::env::var("CELLGATE_SERVER_ARGS").unwrap_or_default();
        let process = Command::new(&builder.command[0])
            .args(&builder.command[1..])
            .arg(self.write_config(builder))
            .args(builder.is_sentinel.then_some("--sentinel"))
            .args(more_args.split_whitespace())
            .stdin(Stdio::null())
            .stdout(log.try_clone().unwrap())
            .stderr(log)
            .spawn();
        self.process = Some(process.expect("the server program must be installed"));
        let ready = match builder.is_sentinel {
            true => "sentinel id is",
            false => "ready to accept",
        };
        let mut exited = false;
        wait_until("the server is ready", || {
            exited = self.process.as_mut().unwrap().try_wait().unwrap().is_some();
            exited || self.log().to_lowercase().contains(ready)
        });
        if exited { Err(self.log()) } else { Ok(()) }
    }
}

/// Redis 7 closes DEBUG and MODULE by default, with settings that 6.2 rejects.
fn knows_protected_commands(builder: &Builder) -> bool {
    let program = builder.command.last().unwrap();
    let output = Command::new(program).arg("--version").output();
    let output = output.unwrap_or_else(|error| panic!("cannot run {program:?}: {error}"));
    !String::from_utf8_lossy(&output.stdout).contains(" v=6.")
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<_> = log.lines().collect();
            let crash = lines.iter().position(|line| line.contains("BUG REPORT"));
            let shown = &lines[crash.unwrap_or(lines.len().saturating_sub(10))..];
            let shown = shown[..shown.len().min(50)].join("\n");
            eprintln!("log of the server on port {}:\n{shown}", self.port);
        }
    }
}
