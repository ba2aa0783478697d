//! Work that must not get in the way of tokens.

#![allow(clippy::disallowed_methods, reason = "no simulation runs threads")]

use super::checkpoint::Checkpoint;
use super::writer::Checkpoints;
use crate::StoreError;
use crossbeam_channel::{Sender, bounded};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

/// A checkpoint that runs flat out holds a core for a tenth of a second, whatever its priority. So
/// it is spread over half the time that its segment took to fill, up to this.
const LONGEST_SPREAD: Duration = Duration::from_secs(2);
const SHORTEST_PAUSE: Duration = Duration::from_millis(1);

/// Lets tokens have the processor first. Only on Linux does this concern just the one thread.
pub fn step_aside() {
    if cfg!(target_os = "linux") {
        _ = rustix::process::nice(10);
    }
}

/// Runs each checkpoint on a thread of its own.
pub struct Background {
    last_start: Instant,
    /// It returns its checkpoint if that failed.
    running: Option<JoinHandle<Option<Checkpoint>>>,
    /// Dropping it ends the pauses.
    patience: Option<Sender<()>>,
    failed: Option<Checkpoint>,
}

impl Background {
    pub fn new() -> Self {
        Self { last_start: Instant::now(), running: None, patience: None, failed: None }
    }
}

impl Checkpoints for Background {
    fn start(&mut self, checkpoint: Checkpoint) {
        let (start, (patience, impatience)) = (Instant::now(), bounded(0));
        let spread = ((start - self.last_start) / 2).min(LONGEST_SPREAD);
        let pause = move |done: f64| {
            let until = start + spread.mul_f64(done);
            if until > Instant::now() + SHORTEST_PAUSE {
                _ = impatience.recv_deadline(until);
            }
        };
        let thread = thread::spawn(move || {
            step_aside();
            let error = checkpoint.run_paced(pause).err()?;
            tracing::error!(%error, "a checkpoint failed; it is tried again when the segment is full");
            Some(checkpoint)
        });
        (self.last_start, self.running, self.patience) = (start, Some(thread), Some(patience));
    }

    fn hurry(&mut self) {
        self.patience = None;
    }

    fn finish(&mut self) -> Result<(), StoreError> {
        self.hurry();
        if let Some(running) = self.running.take() {
            // The frozen overlay is the only other copy, so the writer must not outlive a panic.
            self.failed = running.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        }
        self.failed.as_ref().map_or(Ok(()), Checkpoint::run)?;
        self.failed = None;
        Ok(())
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        self.hurry();
        self.running.take().map(JoinHandle::join);
    }
}
