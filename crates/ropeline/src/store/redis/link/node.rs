//! One server, and the task that keeps a connection to it and knows whether it is up.
//!
//! ```text
//! Connecting ── probe passes ──► Up ── refuses all writes, or a call and then a PING are late ──► Down
//!    │  ▲                        │ ▲                                                               │
//!    │  └── connection closes ───┘ └──────────────────────── probe passes ─────────────────────────┘
//!    └───── probe fails, or a call has waited in vain ──► Down
//! ```

use std::fmt::Display;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::select;
use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use super::Settings;
use super::connection::Connection;
use super::failure::{Failure, Meaning, Refusal, within};
use super::url::Address;
use crate::error::StoreError;

const PROBE_EVERY: Duration = Duration::from_millis(200);
/// Finds a dead server before a request does, and keeps a firewall from forgetting an idle connection.
const PING_EVERY: Duration = Duration::from_secs(1);
const LOG_ERRORS_EVERY: Duration = Duration::from_secs(60);

pub(super) struct Node {
    shared: Arc<Shared>,
    last_error: Mutex<Option<Instant>>,
    _keeper: JoinSet<()>,
}

struct Shared {
    address: Address,
    settings: Arc<Settings>,
    health: watch::Sender<Health>,
    /// Rung by a call that ran out of time.
    late: Notify,
    /// A key of the last call that was refused: it is in the namespace and on this node, so a probe can use it.
    probe_key: Mutex<Option<Vec<u8>>>,
    logged: Mutex<Logged>,
}

enum Health {
    Connecting,
    Up(Connection),
    Down(StoreError),
}

/// What the log last said, so that it says nothing twice.
#[derive(Default, PartialEq)]
enum Logged {
    #[default]
    Nothing,
    Up,
    Unreachable,
    Refusing,
}

impl Node {
    pub fn start(address: Address, settings: &Arc<Settings>) -> Arc<Self> {
        let shared = Arc::new(Shared {
            address,
            settings: Arc::clone(settings),
            health: watch::Sender::new(Health::Connecting),
            late: Notify::new(),
            probe_key: Mutex::default(),
            logged: Mutex::default(),
        });
        let mut keeper = JoinSet::new();
        keeper.spawn_on(Arc::clone(&shared).keep(), &settings.runtime);
        Arc::new(Self { shared, last_error: Mutex::default(), _keeper: keeper })
    }

    pub fn address(&self) -> &Address {
        &self.shared.address
    }

    pub fn is_up(&self) -> bool {
        matches!(*self.shared.health.borrow(), Health::Up(_))
    }

    pub fn check_up(&self) -> Result<(), StoreError> {
        match &*self.shared.health.borrow() {
            Health::Down(error) => Err(error.clone()),
            _ => Ok(()),
        }
    }

    /// Waits only while it is not known whether the server is up.
    pub async fn connection(&self) -> Result<Connection, StoreError> {
        let mut health = self.shared.health.subscribe();
        loop {
            match &*health.borrow_and_update() {
                Health::Up(connection) if connection.is_open() => return Ok(connection.clone()),
                Health::Down(error) => return Err(error.clone()),
                _ => {}
            }
            let _ = health.changed().await;
        }
    }

    pub fn report_late(&self) {
        self.shared.late.notify_waiters();
    }

    /// Takes the server out of use until it accepts a write to `key`.
    pub fn report_unfit(&self, refusal: Refusal, key: Option<&Vec<u8>>) {
        *self.shared.probe_key.lock() = key.cloned();
        self.shared.set_down(&Failure::Refused(refusal));
    }

    /// Logs, now and then, an error that other calls may not meet. The server stays in use.
    pub fn report_error(&self, cause: &impl Display) {
        let mut last = self.last_error.lock();
        if last.is_none_or(|last| last.elapsed() >= LOG_ERRORS_EVERY) {
            tracing::warn!("Redis at {} refused a call: {cause}", self.address());
            *last = Some(Instant::now());
        }
    }
}

impl Shared {
    async fn keep(self: Arc<Self>) {
        loop {
            let next_probe = sleep(PROBE_EVERY);
            match self.connect().await {
                Ok(connection) => {
                    self.set_up(connection.clone());
                    self.watch_over(connection).await;
                }
                Err(failure) => {
                    self.set_down(&failure);
                    next_probe.await;
                }
            }
        }
    }

    /// One attempt, which goes on after a call has given up on it.
    async fn connect(&self) -> Result<Connection, Failure> {
        let mut probe = pin!(self.probe());
        select! {
            biased;
            outcome = &mut probe => return outcome,
            () = self.late.notified() => self.set_down(&Failure::Late(self.settings.timeout)),
        }
        probe.await
    }

    /// Always on a new connection, since a host name may have passed to another server.
    async fn probe(&self) -> Result<Connection, Failure> {
        let Settings { dialer, url, script, timeout, .. } = &*self.settings;
        let mut connection = dialer.dial(&self.address, &url.login).await?;
        // Short, because a server that wants a password hangs up on a long command without saying so.
        fitness(within(dialer.patience, connection.send(&redis::cmd("PING"))).await)?;
        within(dialer.patience, connection.send(&script.in_full(&[], b""))).await?;

        // Writing no bytes changes nothing, but a server that refuses writes refuses this one too. The
        // answer must come in time, or a server that is always too slow would be up again and again.
        let mut command = redis::Cmd::new();
        match self.probe_key.lock().as_ref() {
            Some(key) => command.arg("SETRANGE").arg(key).arg(0).arg(""),
            None => command.arg("PING"),
        };
        fitness(within(*timeout, connection.send(&command)).await)?;
        Ok(connection)
    }

    /// Returns once `connection` is no longer the one in use.
    async fn watch_over(&self, mut connection: Connection) {
        let mut health = self.health.subscribe();
        let silence = self.silence(connection.clone());
        select! {
            biased;
            _ = health.wait_for(|health| !matches!(health, Health::Up(_))) => {}
            () = connection.closed() => drop(self.health.send_replace(Health::Connecting)),
            failure = silence => self.set_down(&failure),
        }
    }

    /// Returns when a PING goes unanswered. A late call proves too little: it only hastens the next PING.
    async fn silence(&self, mut connection: Connection) -> Failure {
        let ping = redis::cmd("PING");
        loop {
            let routine = async {
                sleep(PING_EVERY).await;
                within(self.settings.dialer.patience, connection.send(&ping)).await
            };
            let outcome = select! {
                outcome = routine => outcome,
                () = self.late.notified() => within(self.settings.timeout, connection.send(&ping)).await,
            };
            if let Err(failure @ Failure::Late(_)) = outcome {
                return failure;
            }
        }
    }

    fn set_up(&self, connection: Connection) {
        let mut logged = self.logged.lock();
        if *logged != Logged::Up {
            tracing::info!("Redis at {} is up", self.address);
            *logged = Logged::Up;
        }
        self.health.send_replace(Health::Up(connection));
    }

    fn set_down(&self, failure: &Failure) {
        let message = format!("Redis at {} is down: {failure}", self.address);
        let is_refusal = matches!(failure, Failure::Refused(_));
        let mut logged = self.logged.lock();
        match *logged {
            Logged::Refusing => {}
            Logged::Unreachable if !is_refusal => {}
            Logged::Unreachable => tracing::warn!("Redis at {} answers, but: {failure}", self.address),
            _ => tracing::warn!("{message}"),
        }
        *logged =
            if is_refusal || *logged == Logged::Refusing { Logged::Refusing } else { Logged::Unreachable };
        self.health.send_replace(Health::Down(StoreError::not_run(message)));
    }
}

/// Lets pass a refusal that is about the command alone, such as one that this user may not send.
fn fitness(outcome: Result<redis::Value, Failure>) -> Result<(), Failure> {
    match outcome {
        Err(Failure::Refused(it)) if !matches!(it.meaning(), Meaning::Unfit | Meaning::Demoted) => Ok(()),
        outcome => outcome.map(drop),
    }
}
