//! The task that drives one turn.

use super::Run;
use super::ending::Ending;
use super::journal::Journal;
use super::state::Stillness;
use crate::admission::Permit;
use crate::agent::contain_panic;
use crate::commit::{Order, Writer};
use crate::node::{Node, patiently};
use crate::proto::Status;
use crate::session::Session;
use crate::{AgentError, Code, Input, Payload, StoreError, Turn};
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::task::{Context, Poll};
use std::time::Duration;
use tokio::time::{Sleep, sleep};
use tracing::Instrument;
use turnkeep_hub::Interruption;
use turnkeep_log::Origin;
use turnkeep_log::record::Emitted;
use turnkeep_log::{Entry, Position, Record};

/// How long a pause waits for a branch that is between steps and may be finished. Pausing too soon
/// loses nothing: the branch goes on in the next turn.
const IDLE_BRANCH_GRACE: Duration = Duration::from_millis(50);

/// How a driver comes by its turn.
pub enum Beginning {
    /// It was just opened with this record.
    Opened(Record),
    TakenOver(Option<Suspect>),
}

/// The one place that a node has for a turn on its last chance.
pub struct Suspect(Arc<Node>);

impl Suspect {
    pub fn admit(node: &Arc<Node>) -> Option<Self> {
        (!node.has_suspect.swap(true, SeqCst)).then(|| Self(node.clone()))
    }
}

impl Drop for Suspect {
    fn drop(&mut self) {
        self.0.has_suspect.store(false, SeqCst);
        self.0.turns.sweep_again.notify_one();
    }
}

impl Node {
    /// Starts to drive the live turn of `session`, whose record names this node.
    pub fn drive(self: &Arc<Self>, session: Session, beginning: Beginning, permit: Permit) {
        let writer = Writer::new(self, session);
        self.turns.add_driver(&writer);
        if !writer.is_of(self.membership.id()) || self.loops.is_closed() {
            writer.lose();
        } else if self.is_draining() {
            writer.give(Order::Drain);
        }
        let node = self.clone();
        let span =
            tracing::debug_span!(parent: None, "turn", id = %writer.turn, session = %writer.name);
        let task = async move {
            if let Some(run) = Box::pin(node.prepare(&writer, beginning)).await {
                let ending = tokio::select! {
                    biased;
                    ending = execute(run, &writer) => ending,
                    ending = node.watch(&writer) => ending,
                };
                Box::pin(node.end(&writer, ending)).await;
            }
            writer.lose();
            node.turns.remove_driver(&writer);
            drop(permit);
            if node.is_draining() {
                writer.feed.interrupt(Interruption::Handoff);
            }
        };
        self.work.spawn(&*self.host, task.instrument(span));
    }

    async fn prepare(
        self: &Arc<Self>,
        writer: &Arc<Writer>,
        beginning: Beginning,
    ) -> Option<Arc<Run>> {
        let (opened, suspect) = match beginning {
            Beginning::Opened(record) => (Some(record), None),
            Beginning::TakenOver(suspect) => (None, suspect),
        };
        let journal = tokio::select! {
            biased;
            _ = writer.stopped() => return None,
            journal = self.read_journal(writer, opened) => journal,
        };
        let Ok(journal) =
            journal.inspect_err(|error| tracing::error!(%error, "a run cannot be read"))
        else {
            while let Ok(Some(session)) = patiently(|| self.find(&writer.name)).await
                && writer.order() != Order::Quit
                && let Ok(false) =
                    self.stop(&session, Code::DataLoss, "The turn's log is damaged.").await
            {
            }
            return None;
        };
        let run = Run::new(self.clone(), writer.clone(), journal);
        let has_crashes =
            writer.session(|it| it.head.live.as_ref().is_some_and(|live| live.crashes > 0));
        let mut state = run.state.lock();
        (state.has_crashes, state.suspect) = (has_crashes, suspect);
        drop(state);
        Some(run)
    }

    /// Reads the run's turns, and brings the writer and its feed to the end of the last.
    async fn read_journal(
        &self,
        writer: &Writer,
        opened: Option<Record>,
    ) -> Result<Journal, StoreError> {
        let turn = writer.turn;
        let first = writer.session(|session| session.head.run_began);
        let logs = match opened {
            Some(record) if first == turn.number => vec![(turn, vec![record])],
            _ => patiently(|| self.logs(turn.session, first..=turn.number)).await?,
        };
        let mut journal = Journal::new(crate::TurnId { number: first, ..turn });
        for (id, records) in logs {
            if id == turn {
                writer.feed.extend(Position(0), records.clone())?;
                let bytes = records.iter().map(|record| record.weight() as u64).sum();
                writer.begin_at(Position(records.iter().map(Record::entries).sum()), bytes);
            }
            journal.read(id, records);
        }
        Ok(journal)
    }
}

/// Runs the agent, and then again for any input that the run left untaken.
async fn execute(mut run: Arc<Run>, writer: &Writer) -> Ending {
    loop {
        let ending = {
            let mut turn = Turn::new(run.clone());
            let mut agent = pin!(contain_panic(run.node.agent.run(&mut turn)));
            let mut grace = None;
            poll_fn(|context| poll_run(&run, writer, agent.as_mut(), &mut grace, context)).await
        };
        let failure = match ending {
            Ending::Completed => run.unreplayed_step(),
            Ending::Failed(error) => Some(error),
            other => return other,
        };
        match run.follow_up(failure.as_ref()) {
            Ok(Some(next)) => run = next,
            Ok(None) => return failure.map_or(Ending::Completed, Ending::Failed),
            Err(error) => return Ending::Failed(error),
        }
    }
}

fn poll_run(
    run: &Run,
    writer: &Writer,
    agent: Pin<&mut impl Future<Output = Result<(), AgentError>>>,
    grace: &mut Option<Pin<Box<Sleep>>>,
    context: &mut Context<'_>,
) -> Poll<Ending> {
    writer.wake_on_nudge(context.waker());
    match writer.order() {
        Order::Quit => return Poll::Ready(Ending::Lost),
        Order::Park => return Poll::Ready(Ending::Parked),
        Order::Drive | Order::Drain => {}
    }
    let result = agent.poll(context);
    if result.is_pending() && !writer.is_nudged() {
        return Poll::Pending;
    }
    let mut state = run.state.lock();
    match (state.fatal.take(), result) {
        (Some(error), _) | (None, Poll::Ready(Err(error))) => {
            return Poll::Ready(Ending::Failed(error));
        }
        (None, Poll::Ready(Ok(()))) => return Poll::Ready(Ending::Completed),
        (None, Poll::Pending) => {}
    }
    let pauses = match state.stillness() {
        Stillness::Still => true,
        Stillness::Unsure => grace
            .get_or_insert_with(|| Box::pin(sleep(IDLE_BRANCH_GRACE)))
            .as_mut()
            .poll(context)
            .is_ready(),
        Stillness::Moving => {
            *grace = None;
            false
        }
    };
    if pauses {
        Poll::Ready(Ending::Paused(
            state.handles.values_mut().filter_map(|it| it.take().map(|it| *it)).collect(),
        ))
    } else if writer.order() == Order::Drain && !state.is_working() {
        Poll::Ready(Ending::Parked)
    } else {
        Poll::Pending
    }
}

impl Run {
    /// The mismatch of a run that ends though its log goes on.
    fn unreplayed_step(&self) -> Option<AgentError> {
        let state = self.state.lock();
        state.unreplayed.iter().find_map(|(branch, log)| {
            let (index, step) = log.steps.first_key_value()?;
            Some(AgentError::mismatch(branch, *index, &step.describe(), "returned"))
        })
    }

    /// A new run in the same turn, if the user sent something that this one did not take.
    fn follow_up(&self, failure: Option<&AgentError>) -> Result<Option<Arc<Self>>, AgentError> {
        let (taken, steps) = {
            let state = self.state.lock();
            (state.taken, state.steps)
        };
        let left = self.given.later_inputs.get(taken..).unwrap_or_default();
        if left.is_empty() {
            return Ok(None);
        }
        let (turn, input) = (self.writer.turn, Input::joined(left));
        let mut draft = self.draft()?;
        if let Some(error) = failure {
            let why = self.node.failure(turn, error.code(), error.reason(), error.detail()).message;
            let notice = Status::new(Code::Ok, format!("The earlier request failed: {why}"));
            let (origin, event) = (Origin::default(), Payload::Status(notice).into());
            draft.record(Entry::Event(Box::new(Emitted { origin, event })));
        }
        draft.record(Entry::RunStarted(Box::new(input.clone())));
        draft.edit(move |session| session.head.run_began = turn.number);
        draft.send();
        let journal = Journal::following(turn, input, self.given.capabilities, steps);
        Ok(Some(Self::new(self.node.clone(), self.writer.clone(), journal)))
    }
}
