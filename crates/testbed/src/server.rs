use std::net::{SocketAddr, TcpStream};
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use redis::{Client, Connection, FromRedisValue};
use tempfile::TempDir;

use crate::{PATIENCE, Port, Process};

const SOCKET: &str = "redis.sock";

/// One Redis server that saves nothing. The program is `ROPELINE_TEST_REDIS`, or else `redis-server`.
#[derive(Debug)]
pub struct Redis {
    process: Process,
    command: Command,
    port: Port,
    directory: TempDir,
}

impl Redis {
    pub fn start() -> Self {
        Self::with(&[])
    }

    /// A server with more arguments, such as `["--maxmemory", "2mb"]`.
    pub fn with(args: &[&str]) -> Self {
        Self::configured("save \"\"\nrepl-diskless-sync-delay 0\n", args)
    }

    pub(crate) fn configured(config: &str, args: &[&str]) -> Self {
        let (port, directory) = (Port::free(), TempDir::new().unwrap());
        let (file, socket) = (directory.path().join("redis.conf"), directory.path().join(SOCKET));
        fs::write(&file, format!("bind 127.0.0.1\nport {port}\nunixsocket {socket:?}\n{config}")).unwrap();
        let mut command = Command::new(env::var_os("ROPELINE_TEST_REDIS").unwrap_or("redis-server".into()));
        command.current_dir(&directory).arg(file).args(args);
        Self { process: launch(&mut command, &port), command, port, directory }
    }

    pub fn address(&self) -> SocketAddr {
        self.port.address()
    }

    pub fn url(&self) -> String {
        format!("redis://{}", self.address())
    }

    /// The Unix socket on which it listens too.
    pub fn socket(&self) -> PathBuf {
        self.directory.path().join(SOCKET)
    }

    /// A new connection, with no password.
    pub fn connection(&self) -> Connection {
        let connection = Client::open(self.url()).unwrap().get_connection_with_timeout(PATIENCE).unwrap();
        connection.set_read_timeout(Some(PATIENCE)).unwrap();
        connection
    }

    /// Runs a command that must succeed.
    #[track_caller]
    pub fn command(&self, words: &[&str]) {
        self.query(words)
    }

    /// Runs a command that must succeed, and returns its reply.
    #[track_caller]
    pub fn query<T: FromRedisValue>(&self, words: &[&str]) -> T {
        match redis::Cmd::new().arg(words).query(&mut self.connection()) {
            Ok(reply) => reply,
            Err(error) => panic!("{words:?} failed: {error}"),
        }
    }

    /// One field of `INFO`, such as `role` or `cmdstat_evalsha`.
    pub fn info(&self, field: &str) -> Option<String> {
        let info: String = self.query(&["INFO", "all"]);
        info.lines().find_map(|line| Some(line.strip_prefix(field)?.strip_prefix(':')?.to_owned()))
    }

    pub fn log(&self) -> String {
        self.process.log()
    }

    /// Ends the server as a crash would.
    pub fn kill(&mut self) {
        self.process.kill();
    }

    /// Kills the server if it runs, and starts it again, empty, on the same port.
    pub fn restart(&mut self) {
        self.kill();
        self.process = launch(&mut self.command, &self.port);
    }

    /// Stops the process: connections stay open, and nothing is answered.
    pub fn freeze(&self) {
        self.process.signal("STOP");
    }

    pub fn thaw(&self) {
        self.process.signal("CONT");
    }
}

fn launch(command: &mut Command, port: &Port) -> Process {
    let mut process = Process::spawn(command);
    process.wait_until_ready(|_| TcpStream::connect(port.address()).is_ok());
    process
}
