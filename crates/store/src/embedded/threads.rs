//! The threads that keep disk work off the async runtime.

use super::background::Background;
use super::folder::DataFolder;
use super::janitor;
use super::writer::Writer;
use crate::StoreError;
use crossbeam_channel::{Sender, bounded};
use std::thread::{self, JoinHandle};
use std::time::Duration;
use tokio::sync::oneshot;

pub type Job = Box<dyn FnOnce(&mut Writer) + Send>;

/// A node has one commit and one renewal under way at a time, so this is never reached.
const MAX_JOBS: usize = 1024;

pub struct Threads {
    jobs: Option<Sender<Job>>,
    /// Dropping it ends the janitor.
    closing: Option<Sender<()>>,
    threads: Vec<JoinHandle<()>>,
    /// Holds the lock until the threads have ended.
    _folder: DataFolder,
}

fn gone<E>(_: E) -> StoreError {
    StoreError::Stopped("its writer has ended".into())
}

impl Threads {
    pub fn start(
        mut writer: Writer,
        folder: DataFolder,
        clean_every: Duration,
    ) -> Result<Self, StoreError> {
        writer.checkpoints = Box::new(Background::new());
        let ((jobs, inbox), (closing, closed)) = (bounded::<Job>(MAX_JOBS), bounded(0));
        let (ledger, chores) = (writer.ledger.clone(), jobs.clone());
        let named = |name: &str| thread::Builder::new().name(format!("turnkeep-{name}"));
        let threads = [
            named("janitor").spawn(move || janitor::run(&ledger, &chores, clean_every, &closed)),
            named("writer").spawn(move || inbox.iter().for_each(|job| job(&mut writer))),
        ];
        let threads = threads.into_iter().collect::<Result<_, _>>();
        let threads = threads.map_err(|error| StoreError::Unavailable(error.to_string()))?;
        Ok(Self { jobs: Some(jobs), closing: Some(closing), threads, _folder: folder })
    }

    pub async fn write<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Writer) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, StoreError> {
        let (reply, answer) = oneshot::channel();
        let job: Job = Box::new(move |writer| drop(reply.send(work(writer))));
        self.jobs.as_ref().ok_or_else(|| gone(()))?.try_send(job).map_err(|error| {
            if error.is_full() {
                StoreError::Unavailable("its disk is stalled".into())
            } else {
                gone(())
            }
        })?;
        answer.await.map_err(gone)?
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        (self.jobs, self.closing) = (None, None);
        self.threads.drain(..).for_each(|thread| drop(thread.join()));
    }
}
