//! The agent that plays recordings. It calls no model and no tool.

use super::Pace;
use super::recording::{Piece, Recording};
use parking_lot::Mutex;
use std::time::Instant;
use tokio::sync::SetOnce;
use turnkeep::{Agent, AgentError, Turn};

pub struct Replayer {
    recordings: Vec<Recording>,
    pace: Pace,
    started: SetOnce<Instant>,
    /// For each turn, when each of its pieces was emitted, or was due if it keeps the pace.
    emitted: Vec<Mutex<Vec<Instant>>>,
}

impl Replayer {
    pub fn new(recordings: Vec<Recording>, turns: usize, pace: Pace) -> Self {
        Self {
            recordings,
            pace,
            started: SetOnce::new(),
            emitted: (0..turns).map(|_| Mutex::default()).collect(),
        }
    }

    pub fn recording(&self, turn: usize) -> &Recording {
        &self.recordings[turn % self.recordings.len()]
    }

    /// Lets the turns begin.
    pub fn start(&self) -> Instant {
        let now = Instant::now();
        _ = self.started.set(now);
        now
    }

    /// Hands over the time of each token after the first `read` pieces, up to event `sequence`.
    /// Returns how many pieces that makes.
    pub fn emitted(
        &self,
        turn: usize,
        read: usize,
        sequence: i64,
        each: impl FnMut(Instant),
    ) -> usize {
        let times = self.emitted[turn].lock();
        let end = usize::try_from(sequence - 1).unwrap_or(0).clamp(read, times.len());
        let pieces = times[read..end].iter().zip(&self.recording(turn).0[read..end]);
        pieces
            .filter(|(_, (_, piece))| !matches!(piece, Piece::Event(_)))
            .map(|(at, _)| *at)
            .for_each(each);
        end
    }
}

impl Agent for Replayer {
    async fn run(&self, turn: &mut Turn) -> Result<(), AgentError> {
        let number: usize = turn.message().parse()?;
        // Copies of one recording would otherwise all emit in the same instant.
        let began = *self.started.wait().await
            + std::time::Duration::from_micros(number as u64 * 7919 % 200_000);
        for (at, piece) in &self.recording(number).0 {
            let due = if self.pace == Pace::Recorded { began + *at } else { Instant::now() };
            if due > Instant::now() {
                tokio::time::sleep_until(due.into()).await;
            }
            self.emitted[number].lock().push(due);
            match piece {
                Piece::Text(text) => turn.text(text).await?,
                Piece::Thought(text) => turn.thought(text).await?,
                Piece::Event(event) => turn.emit((**event).clone()).await?,
            }
        }
        Ok(())
    }
}
