//! A simulated machine, whose tasks can be frozen or killed all at once.

use super::World;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use std::future::poll_fn;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Weak};
use std::task::{Poll, Waker};
use tokio::task::AbortHandle;
use tokio::time::Instant;
use turnkeep::{Clock, Host, Time};

const START: Time = Time::from_millis(1_800_000_000_000);

/// The true time.
pub struct SimClock(pub Instant);

impl Clock for SimClock {
    fn now(&self) -> Time {
        START + self.0.elapsed()
    }
}

pub struct SimHost {
    world: Weak<World>,
    clock: SimClock,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    skew_millis: i64,
    dead: bool,
    /// While frozen, the tasks that would have run.
    frozen: Option<Vec<Waker>>,
    tasks: Vec<AbortHandle>,
}

impl SimHost {
    pub fn new(world: &World) -> Arc<Self> {
        Arc::new(Self {
            world: world.this.clone(),
            clock: SimClock(world.began),
            state: Arc::default(),
        })
    }

    pub fn skew(&self, millis: i64) {
        self.state.lock().skew_millis = millis;
    }

    pub fn freeze(&self) {
        self.state.lock().frozen.get_or_insert_default();
    }

    pub fn thaw(&self) {
        self.state.lock().frozen.take().into_iter().flatten().for_each(Waker::wake);
    }

    pub fn kill(&self) {
        let mut state = self.state.lock();
        state.dead = true;
        state.tasks.drain(..).for_each(|task| task.abort());
    }

    /// Runs `task` on this machine. `None` if the machine dies first.
    pub async fn run<T: Send + 'static>(
        &self,
        task: impl Future<Output = T> + Send + 'static,
    ) -> Option<T> {
        let (reply, answer) = tokio::sync::oneshot::channel();
        self.spawn(Box::pin(async move { drop(reply.send(task.await)) }));
        answer.await.ok()
    }
}

impl Clock for SimHost {
    fn now(&self) -> Time {
        Time::from_millis(
            self.clock.now().millis().saturating_add_signed(self.state.lock().skew_millis),
        )
    }
}

impl Host for SimHost {
    fn random(&self) -> u64 {
        self.world.upgrade().map_or(0, |world| world.random(..))
    }

    #[allow(clippy::disallowed_methods, reason = "this is the simulation's own runtime")]
    fn spawn(&self, task: BoxFuture<'static, ()>) {
        let (state, world) = (self.state.clone(), self.world.clone());
        if state.lock().dead {
            return;
        }
        let mut task = AssertUnwindSafe(task).catch_unwind();
        let gated = poll_fn(move |context| {
            if let Some(waiting) = &mut state.lock().frozen {
                waiting.push(context.waker().clone());
                return Poll::Pending;
            }
            task.poll_unpin(context)
        });
        let task = tokio::spawn(async move {
            if let (Err(_), Some(world)) = (gated.await, world.upgrade()) {
                world.evidence.lock().surprises.push("a task of the engine panicked".into());
            }
        });
        self.state.lock().tasks.push(task.abort_handle());
    }
}
