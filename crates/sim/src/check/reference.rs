//! A log as plain events, one for each number. It is written apart from the engine's own fold, and
//! as simply as can be, so that each checks the other.

use turnkeep::proto::turn_completed_event::Reason;
use turnkeep::proto::{ArtifactChunk, TurnCompletedEvent, artifact_chunk};
use turnkeep::{Event, Payload, View};
use turnkeep_log::{Channel, Entry, Origin, Record};

#[derive(Default)]
pub struct Reference {
    /// Event `n` is at index `n - 1`.
    pub events: Vec<(Origin, Event)>,
    pub retractions: Vec<Origin>,
}

impl Reference {
    pub fn of(turn_id: &str, log: &[Record]) -> Self {
        let mut all = Self::default();
        for record in log {
            match record.entry.clone() {
                Some(Entry::Opened(_)) => {
                    all.push(
                        Origin::default(),
                        Event { turn_metadata: Some(<_>::default()), ..<_>::default() },
                    );
                }
                Some(Entry::Event(emitted)) => all.push(emitted.origin, emitted.event),
                Some(Entry::Deltas(run)) => {
                    for (text, _) in run.iter(record.time()) {
                        all.push(
                            run.origin().clone(),
                            delta(run.channel(), text.to_owned()).into(),
                        );
                    }
                }
                Some(Entry::Retracted(attempt)) => all.retractions.push(attempt),
                Some(Entry::Sealed(sealed)) => {
                    let reason = if sealed.failure.is_some() {
                        Reason::Abandoned
                    } else {
                        Reason::Completed
                    }
                    .into();
                    sealed
                        .failure
                        .into_iter()
                        .for_each(|it| all.push(Origin::default(), Payload::Status(it).into()));
                    let (turn_id, final_sequence_number) =
                        (turn_id.to_owned(), all.events.len() as i64 + 1);
                    let end = TurnCompletedEvent {
                        turn_id,
                        reason,
                        final_sequence_number,
                        touched_apps: Vec::new(),
                    };
                    all.push(Origin::default(), Payload::TurnCompleted(end).into());
                }
                _ => {}
            }
        }
        all
    }

    fn push(&mut self, origin: Origin, event: Event) {
        self.events
            .push((origin, Event { sequence_number: self.events.len() as i64 + 1, ..event }));
    }

    /// What a client shows after event `number`, if it knows of that many retractions.
    pub fn view(&self, number: i64, retractions: usize) -> View {
        let known = self.events.iter().take(number as usize);
        let standing =
            known.filter(|(origin, _)| !self.retractions[..retractions].contains(origin));
        View { sequence: number, ..standing.map(|(_, event)| event.clone()).collect() }
    }

    pub fn final_view(&self) -> View {
        self.view(self.events.len() as i64, self.retractions.len())
    }
}

fn delta(channel: Channel<'_>, text: String) -> Payload {
    match channel {
        Channel::Text => Payload::TextChunk(text),
        Channel::Thought => Payload::ThoughtChunk(text),
        Channel::Artifact(id) => Payload::ArtifactChunk(ArtifactChunk {
            artifact_id: id.to_owned(),
            content_delta: text,
            state: artifact_chunk::State::Delta.into(),
            ..ArtifactChunk::default()
        }),
    }
}
