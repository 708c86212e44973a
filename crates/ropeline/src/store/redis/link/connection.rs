//! One connection to one server: TCP, TLS or a Unix socket, logged in. It never resends or reconnects.

use std::sync::Arc;
use std::time::Duration;

use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Cmd, RedisConnectionInfo, Value};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::pki_types::ServerName;

use super::failure::{Failure, Refusal, within};
use super::url::{Address, Login};

/// Opens connections.
pub(super) struct Dialer {
    pub tls: Option<TlsConnector>,
    /// How long each step of connecting may take.
    pub patience: Duration,
}

/// Shared by all calls to a server, and closed when the last clone is dropped.
#[derive(Clone)]
pub(super) struct Connection {
    commands: MultiplexedConnection,
    /// Its sender lives as long as the socket does.
    open: watch::Receiver<()>,
    _driver: Arc<JoinSet<()>>,
}

impl Dialer {
    pub async fn dial(&self, address: &Address, login: &Login) -> Result<Connection, Failure> {
        let mut connection = match address {
            Address::Tcp { host, port } => self.dial_tcp(host, *port).await?,
            #[cfg(unix)]
            Address::Unix(path) => {
                Connection::over(within(self.patience, tokio::net::UnixStream::connect(path)).await?).await?
            }
            #[cfg(not(unix))]
            Address::Unix(_) => return Err(Failure::Broken("this system has no Unix sockets".into())),
        };
        within(self.patience, connection.log_in(login)).await?;
        Ok(connection)
    }

    async fn dial_tcp(&self, host: &str, port: u16) -> Result<Connection, Failure> {
        let stream = within(self.patience, TcpStream::connect((host, port))).await?;
        stream.set_nodelay(true)?;
        let Some(tls) = &self.tls else { return Connection::over(stream).await };
        let name = ServerName::try_from(host.to_owned()).map_err(std::io::Error::other)?;
        Connection::over(within(self.patience, tls.connect(name, stream)).await?).await
    }
}

impl Connection {
    async fn over(stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) -> Result<Self, Failure> {
        let silent = RedisConnectionInfo::default().set_skip_set_lib_name();
        let config = AsyncConnectionConfig::new().set_response_timeout(None);
        let (commands, drive) = MultiplexedConnection::new_with_config(&silent, stream, config).await?;
        let (is_open, open) = watch::channel(());
        let mut driver = JoinSet::new();
        driver.spawn(async move {
            drive.await;
            drop(is_open);
        });
        Ok(Self { commands, open, _driver: Arc::new(driver) })
    }

    async fn log_in(&mut self, Login { user, password, database }: &Login) -> Result<(), Failure> {
        if user.is_some() || password.is_some() {
            match self.send(redis::cmd("AUTH").arg(user).arg(password.as_deref().unwrap_or_default())).await {
                // The server's own words can repeat the password.
                Err(Failure::Refused(it)) if !it.is_at_the_door() => {
                    return Err(Failure::Refused(Refusal::of_login()));
                }
                outcome => outcome?,
            };
        }
        if *database != 0 {
            self.send(redis::cmd("SELECT").arg(database)).await?;
        }
        Ok(())
    }

    pub async fn send(&mut self, command: &Cmd) -> Result<Value, Failure> {
        Refusal::sift(self.commands.send_packed_command(command).await?)
    }

    /// Sends a command for a slot that this Cluster node is still importing.
    pub async fn send_asking(&mut self, command: Cmd) -> Result<Value, Failure> {
        // One pipeline, so that no other call comes between the two.
        let mut both = redis::pipe();
        both.cmd("ASKING").add_command(command);
        Refusal::sift(self.commands.send_packed_commands(&both, 0, 2).await?.pop().unwrap_or(Value::Nil))
    }

    pub fn is_open(&self) -> bool {
        self.open.has_changed().is_ok()
    }

    pub async fn closed(&mut self) {
        let _ = self.open.changed().await;
    }
}
