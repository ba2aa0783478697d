//! A group of tasks that can be waited for.

use crate::Host;
use futures_util::FutureExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use tokio::sync::Notify;

#[derive(Default)]
pub struct Tasks(Arc<Shared>);

#[derive(Default)]
struct Shared {
    running: AtomicUsize,
    idle: Notify,
    closed: AtomicBool,
    closing: Notify,
}

struct Running(Arc<Shared>);

impl Drop for Running {
    fn drop(&mut self) {
        if self.0.running.fetch_sub(1, SeqCst) == 1 {
            self.0.idle.notify_waiters();
        }
    }
}

impl Tasks {
    pub fn spawn(&self, host: &dyn Host, task: impl Future<Output = ()> + Send + 'static) {
        self.0.running.fetch_add(1, SeqCst);
        let running = Running(self.0.clone());
        host.spawn(Box::pin(task.map(move |()| drop(running))));
    }

    /// Spawns a task that is dropped at [`close`](Self::close).
    pub fn spawn_until_closed(
        &self,
        host: &dyn Host,
        task: impl Future<Output = ()> + Send + 'static,
    ) {
        let shared = self.0.clone();
        self.spawn(host, async move {
            let closing = shared.closing.notified();
            if !shared.closed.load(SeqCst) {
                tokio::select! { biased; () = closing => {}, () = task => {} }
            }
        });
    }

    pub fn close(&self) {
        self.0.closed.store(true, SeqCst);
        self.0.closing.notify_waiters();
    }

    pub fn is_closed(&self) -> bool {
        self.0.closed.load(SeqCst)
    }

    /// Waits until no task is running.
    pub async fn idle(&self) {
        loop {
            let idle = self.0.idle.notified();
            if self.0.running.load(SeqCst) == 0 {
                return;
            }
            idle.await;
        }
    }
}
