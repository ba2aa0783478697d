//! The turns to replay, and where they come from.

use crate::transfer::read_export;
use anyhow::{Result, ensure};
use clap::Args;
use std::path::PathBuf;
use std::time::Duration;
use turnkeep::{EmbeddedStore, Event, Payload, PostgresStore, Store};
use turnkeep_log::{Channel, Entry, unpack};
use turnkeep_store::transfer::{Scan, WholeSession};

/// With none of these, a built-in sample is replayed.
#[derive(Args)]
#[group(multiple = false)]
pub struct Source {
    /// Replay the newest turns in this export file
    #[arg(long, value_name = "FILE")]
    export: Option<PathBuf>,
    /// Replay the newest turns in this embedded store, which may be in use
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// Replay the newest turns in this database
    #[arg(long, value_name = "URL")]
    postgres: Option<String>,
}

/// What one turn emitted, with each piece's time after the turn opened. Each takes one number.
pub struct Recording(pub Vec<(Duration, Piece)>);

pub enum Piece {
    Text(String),
    /// An artifact's content is replayed as this too: it costs the same, and stores nothing apart.
    Thought(String),
    Event(Box<Event>),
}

impl Recording {
    pub fn tokens(&self) -> u64 {
        self.0.iter().filter(|(_, piece)| !matches!(piece, Piece::Event(_))).count() as u64
    }

    pub fn text(&self) -> String {
        self.0
            .iter()
            .filter_map(
                |(_, piece)| if let Piece::Text(text) = piece { Some(text.as_str()) } else { None },
            )
            .collect()
    }

    fn of(log: &[u8]) -> Result<Self> {
        let (records, mut pieces) = (unpack(log)?, Vec::new());
        let opened = records.first().map(|first| first.time()).unwrap_or_default();
        for record in &records {
            match &record.entry {
                Some(Entry::Deltas(run)) => {
                    let kind =
                        if run.channel() == Channel::Text { Piece::Text } else { Piece::Thought };
                    pieces.extend(
                        run.iter(record.time())
                            .map(|(text, at)| (at.since(opened), kind(text.to_owned()))),
                    );
                }
                Some(Entry::Event(it))
                    if matches!(
                        it.event.event,
                        Some(Payload::ToolCall(_) | Payload::ToolResponse(_))
                    ) =>
                {
                    pieces.push((
                        record.time().since(opened),
                        Piece::Event(Box::new(it.event.clone())),
                    ));
                }
                _ => {}
            }
        }
        Ok(Self(pieces))
    }

    /// An answer of ordinary length, at about 50 words a second.
    fn sample() -> Self {
        let words = include_str!("sample.txt").split_inclusive(' ').zip(0..);
        Self(
            words
                .map(|(word, index)| {
                    (
                        Duration::from_millis(20 * index + index * index % 13),
                        Piece::Text(word.into()),
                    )
                })
                .collect(),
        )
    }
}

impl Source {
    /// Up to `most` turns that have tokens.
    pub async fn read(&self, most: usize) -> Result<Vec<Recording>> {
        let mut all = Vec::new();
        let mut add = |session: WholeSession| {
            for (_, block) in session.turns.iter().rev().take(most) {
                all.extend(Some(Recording::of(&block.bytes)?).filter(|it| it.tokens() > 0));
            }
            anyhow::Ok(all.len() < most)
        };
        let scratch = tempfile::tempdir()?;
        let store: Option<Box<dyn Store>> = match (&self.export, &self.data, &self.postgres) {
            (Some(file), ..) => {
                let mut sessions = read_export(file)?;
                while sessions.next().transpose()?.map_or(Ok(false), &mut add)? {}
                None
            }
            // Opening a store may change it, so this opens a copy.
            (_, Some(data), _) => {
                EmbeddedStore::back_up(data, &scratch.path().join("copy"))?;
                Some(Box::new(EmbeddedStore::open(scratch.path().join("copy"))?))
            }
            (.., Some(url)) => Some(Box::new(PostgresStore::connect_existing(url).await?)),
            _ => return Ok(vec![Recording::sample()]),
        };
        let mut scan = Scan::default();
        while let Some(store) = store.as_deref()
            && let Some(row) = scan.next(store).await?
            && add(WholeSession::read(store, row).await?)?
        {}
        ensure!(!all.is_empty(), "the source has no turn with any text");
        Ok(all)
    }
}
