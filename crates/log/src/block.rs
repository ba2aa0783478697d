//! Blocks: records as they are stored.

use crate::staged::Staged;
use crate::{Channel, Deltas, Entry, MAX_RUN_BYTES, Origin, Position, Record, Time};
use bytes::{Bytes, BytesMut};
use prost::Message;

/// A log that cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum LogError {
    /// The bytes are not records.
    #[error("a block does not decode: {0}")]
    Undecodable(#[from] prost::DecodeError),
    /// A record is malformed, or of a kind that this version does not know.
    #[error("a block holds a record that is damaged or was written by a newer version")]
    Unsound,
    /// Entries are missing.
    #[error("the log has a gap between positions {0} and {1}")]
    Gap(u64, u64),
}

/// Encoded records.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Block {
    /// How many entries the records hold.
    pub entries: u64,
    /// The records. Two blocks, one after the other, are a block.
    pub bytes: Bytes,
}

#[derive(Message)]
struct Records {
    #[prost(message, repeated, tag = "1")]
    records: Vec<Record>,
}

impl Block {
    /// Encodes `records`.
    pub fn of(records: &[Record]) -> Self {
        Self::carved_from(&mut BytesMut::new(), records)
    }

    /// Encodes `records` in the spare room of an empty `buffer`, so that small blocks share one.
    pub fn carved_from(buffer: &mut BytesMut, records: &[Record]) -> Self {
        let size = |record: &Record| record.weight() + 2 * record.entries() as usize + 40;
        buffer.reserve(records.iter().map(size).sum());
        for record in records {
            prost::encoding::message::encode(1, record, buffer);
        }
        Self { entries: records.iter().map(Record::entries).sum(), bytes: buffer.split().freeze() }
    }
}

/// Decodes a block.
pub fn unpack(bytes: &[u8]) -> Result<Vec<Record>, LogError> {
    let records = Records::decode(bytes)?.records;
    let sound = |record: &Record| match &record.entry {
        Some(Entry::Deltas(deltas)) => deltas.is_sound(),
        entry => entry.is_some(),
    };
    if records.iter().all(sound) { Ok(records) } else { Err(LogError::Unsound) }
}

/// Joins the short runs of many small blocks into long ones, which are smaller and faster to read.
///
/// Also returns the seams: the offsets between a long run's text, lengths and times. Each of these
/// compresses best with a code of its own.
pub fn repack(bytes: &[u8]) -> Result<(Block, Vec<usize>), LogError> {
    const LONG_RUN: usize = 100;
    let mut packer = Packer::default();
    unpack(bytes)?.into_iter().for_each(|record| packer.push(record));
    let (records, mut seams, mut end) = (packer.take_records(), Vec::new(), 0);
    for record in &records {
        end += prost::encoding::message::encoded_len(1, record);
        if let Some(Entry::Deltas(run)) = &record.entry
            && run.count() >= LONG_RUN
        {
            seams.extend(run.seams_from_end().map(|from_end| end - from_end));
            seams.push(end);
        }
    }
    // The few bytes that usually follow the last long run share the code of its times.
    seams.pop();
    Ok((Block::of(&records), seams))
}

/// Collects records, joining deltas into runs.
#[derive(Debug, Default)]
pub struct Packer {
    /// Holds something only while there are no records.
    staged: Staged,
    records: Vec<Record>,
    /// The time of the last delta, while the last record is a run.
    last: Time,
}

impl Packer {
    /// Adds one delta. One that is larger than [`MAX_RUN_BYTES`] becomes several; an empty one, none.
    #[inline]
    pub fn push_delta(&mut self, channel: Channel<'_>, origin: &Origin, mut text: &str, at: Time) {
        if self.records.is_empty() {
            if text.is_empty() || self.staged.push(channel, origin, text, at) {
                return;
            }
            self.unstage();
        }
        while !text.is_empty() {
            let piece;
            (piece, text) = text.split_at(text.floor_char_boundary(MAX_RUN_BYTES));
            match self.joinable(channel, origin, piece.len(), at) {
                Some((run, gap)) => run.push(piece, gap),
                None => {
                    let run = Deltas::new(channel, origin.clone(), piece, [piece.len() as u32], []);
                    self.records.push(Record::new(at, Entry::Deltas(run)));
                }
            }
            self.last = at;
        }
    }

    /// Adds a record of any kind.
    pub fn push(&mut self, record: Record) {
        self.unstage();
        if let Some(Entry::Deltas(next)) = &record.entry {
            let joined = self
                .joinable(next.channel(), next.origin(), next.text.len(), record.time())
                .map(|(run, gap)| run.join(next, gap));
            self.last = next.last_time(record.time());
            if joined.is_some() {
                return;
            }
        }
        self.records.push(record);
    }

    fn unstage(&mut self) {
        if let Some((run, last)) = self.staged.take() {
            (self.records, self.last) = (vec![run], last);
        }
    }

    #[inline]
    fn joinable(
        &mut self,
        channel: Channel<'_>,
        origin: &Origin,
        bytes: usize,
        at: Time,
    ) -> Option<(&mut Deltas, u32)> {
        let Some(Entry::Deltas(run)) = &mut self.records.last_mut()?.entry else { return None };
        let gap = run.gap_to(self.last, channel, origin, bytes, at)?;
        Some((run, gap))
    }

    /// Whether nothing has been added since the last take.
    pub fn is_empty(&self) -> bool {
        self.records.is_empty() && self.staged.is_empty()
    }

    /// Takes what has been added.
    pub fn take_records(&mut self) -> Vec<Record> {
        self.unstage();
        std::mem::take(&mut self.records)
    }

    /// Takes what has been added, encoded.
    pub fn take(&mut self) -> Block {
        Block::of(&self.take_records())
    }
}

/// A block and its place in a log.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Chunk {
    /// The position of its first entry.
    pub start: Position,
    /// Its records.
    pub block: Block,
}

impl Chunk {
    /// The position after its last entry.
    pub fn end(&self) -> Position {
        self.start.advance(self.block.entries)
    }
}

/// A stretch of one turn's log, as a store returns it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TurnLog {
    /// The turn's number.
    pub turn: u32,
    /// In order of their starts. They may overlap, and begin before what was asked for.
    pub chunks: Vec<Chunk>,
}

impl TurnLog {
    /// The records from `from` on, each once.
    pub fn records(&self, mut from: Position) -> Result<Vec<Record>, LogError> {
        let mut all = Vec::new();
        for chunk in &self.chunks {
            if chunk.start > from {
                return Err(LogError::Gap(from.0, chunk.start.0));
            }
            if chunk.end() > from {
                let records = unpack(&chunk.block.bytes)?;
                if records.iter().map(Record::entries).sum::<u64>() != chunk.block.entries {
                    return Err(LogError::Unsound);
                }
                all.extend(Record::skip(records, from.0 - chunk.start.0)?);
                from = chunk.end();
            }
        }
        Ok(all)
    }
}
