//! A stream's one timer, for keep-alives and for the end of its token.

use crate::Identity;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker, ready};
use std::time::{Duration, SystemTime};
use tokio::task::unconstrained;
use tokio::time::{Instant, Sleep, sleep_until};
use turnkeep::Code;
use turnkeep::proto::Status;

const KEEP_ALIVE: Duration = Duration::from_secs(15);

/// Wakes a stream when it has been quiet for too long, and when its token expires.
pub struct Pulse {
    timer: Pin<Box<Sleep>>,
    /// When the timer goes off, and whom it wakes. Until either matters, a poll leaves it untouched.
    due: Instant,
    waker: Option<Waker>,
    last_sent: Instant,
    expires: Option<Instant>,
}

pub enum Beat {
    KeepAlive,
    Expired(Status),
}

impl Pulse {
    pub fn new(identity: &Identity) -> Self {
        let now = Instant::now();
        let left = |at: SystemTime| at.duration_since(SystemTime::now()).unwrap_or_default();
        let expires = identity.expires.and_then(|at| now.checked_add(left(at)));
        let mut pulse = Self {
            timer: Box::pin(sleep_until(now)),
            due: now,
            waker: None,
            last_sent: now,
            expires,
        };
        pulse.wind();
        pulse
    }

    /// The timer is left alone here, as moving it for each event would cost more than the event.
    pub fn note_sent(&mut self, now: Instant) {
        self.last_sent = now;
    }

    fn wind(&mut self) {
        let quiet = self.last_sent + KEEP_ALIVE;
        self.due = self.expires.map_or(quiet, |expires| expires.min(quiet));
        self.waker = None;
        self.timer.as_mut().reset(self.due);
    }

    pub fn poll(&mut self, context: &mut Context<'_>, now: Instant) -> Poll<Beat> {
        let is_set = self.waker.as_ref().is_some_and(|it| it.will_wake(context.waker()));
        if is_set && now < self.due {
            return Poll::Pending;
        }
        loop {
            self.waker = Some(context.waker().clone());
            // A poll that tokio's budget cut short would leave the timer without the waker.
            ready!(pin!(unconstrained(self.timer.as_mut())).poll(context));
            let now = Instant::now();
            if self.expires.is_some_and(|expires| expires <= now) {
                let why = "the token has expired; attach again with a new one";
                return Poll::Ready(Beat::Expired(Status::new(Code::Unauthenticated, why)));
            }
            let quiet = now >= self.last_sent + KEEP_ALIVE;
            if quiet {
                self.last_sent = now;
            }
            self.wind();
            if quiet {
                return Poll::Ready(Beat::KeepAlive);
            }
        }
    }
}
