//! What the system's signals mean to the server.

use std::{io, sync::mpsc::Sender};

use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

/// Sends SIGHUP to `reload`, and returns the names of the signals that ask the server to stop.
#[cfg(unix)]
pub fn listen(reload: Sender<()>) -> io::Result<UnboundedReceiver<&'static str>> {
    use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

    let mut signals = signal_hook::iterator::Signals::new([SIGHUP, SIGINT, SIGTERM])?;
    let (stop, stops) = unbounded_channel();
    std::thread::Builder::new().name("signals".into()).spawn(move || {
        for signal in signals.forever() {
            // Nobody listens once the server is past stopping.
            let _is_heard = match signal {
                SIGHUP => reload.send(()).is_ok(),
                SIGINT => stop.send("SIGINT").is_ok(),
                _ => stop.send("SIGTERM").is_ok(),
            };
        }
    })?;
    Ok(stops)
}

/// Elsewhere the system ends the process at once.
#[cfg(not(unix))]
pub fn listen(_: Sender<()>) -> io::Result<UnboundedReceiver<&'static str>> {
    Ok(unbounded_channel().1)
}
