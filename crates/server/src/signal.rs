//! Being asked to stop.

use tokio::signal::unix::{SignalKind, signal};

/// Ends at the first `SIGTERM` or `SIGINT` after this call, which then no longer kill the process.
///
/// A deploy sends one of them. Answer it with [`Engine::shutdown`](turnkeep::Engine::shutdown), or
/// the deploy counts as a crash, and cuts off the effects that are running.
pub fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
    })
}
