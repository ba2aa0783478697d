//! The export file: a line that names its format, then a checksummed zstd stream of length-prefixed
//! sessions, and an empty one to end it. Add fields, never renumber.

use super::WholeSession;
use crate::StoreError;
use crate::commit::Standing;
use crate::embedded::format::{decode_session, encode_session, trailing_id};
use bytes::Bytes;
use prost::Message;
use std::io::{self, BufRead, Read, Write};
use turnkeep_log::{Block, Position, Record, unpack};

const HEADING: &str = "turnkeep export, format ";
const VERSION: u32 = 1;

#[derive(Message)]
struct Exported {
    #[prost(bytes = "vec", tag = "1")]
    id: Vec<u8>,
    /// As the embedded store keeps it.
    #[prost(bytes = "bytes", tag = "2")]
    record: Bytes,
    #[prost(string, repeated, tag = "3")]
    keys: Vec<String>,
    #[prost(bytes = "bytes", repeated, tag = "4")]
    values: Vec<Bytes>,
    #[prost(uint32, repeated, tag = "5")]
    turns: Vec<u32>,
    #[prost(bytes = "bytes", repeated, tag = "6")]
    logs: Vec<Bytes>,
}

/// Writes an export file.
pub struct ExportWriter<W: Write>(zstd::Encoder<'static, W>);

impl<W: Write> ExportWriter<W> {
    /// Begins a file.
    pub fn new(mut file: W) -> io::Result<Self> {
        writeln!(file, "{HEADING}{VERSION}")?;
        let mut encoder = zstd::Encoder::new(file, 1)?;
        encoder.include_checksum(true)?;
        Ok(Self(encoder))
    }

    /// Adds a session.
    pub fn write(&mut self, WholeSession { row, rows, turns }: WholeSession) -> io::Result<()> {
        let record = encode_session(&row, &Standing::of(&row, Position(0)));
        let (keys, values) = rows.into_iter().unzip();
        let (turns, logs) = turns.into_iter().map(|(number, block)| (number, block.bytes)).unzip();
        let bytes =
            Exported { id: row.id.0.to_be_bytes().into(), record, keys, values, turns, logs }
                .encode_to_vec();
        self.0.write_all(&(bytes.len() as u64).to_le_bytes())?;
        self.0.write_all(&bytes)
    }

    /// Ends the file. Without this it does not read back.
    pub fn finish(mut self) -> io::Result<W> {
        self.0.write_all(&0u64.to_le_bytes())?;
        self.0.finish()
    }
}

/// Reads an export file. Damage may show only at its end, so read it through once before you use it.
pub struct ExportReader<R: BufRead>(Option<zstd::Decoder<'static, R>>);

fn damaged(why: impl std::fmt::Display) -> StoreError {
    StoreError::Refused(format!("the export is damaged or cut short: {why}"))
}

impl<R: BufRead> ExportReader<R> {
    /// Reads the first line.
    pub fn new(mut file: R) -> Result<Self, StoreError> {
        let mut line = String::new();
        _ = (&mut file).take(64).read_line(&mut line);
        match line.trim_end().strip_prefix(HEADING).and_then(|version| version.parse::<u32>().ok())
        {
            Some(VERSION) => Ok(Self(Some(zstd::Decoder::with_buffer(file).map_err(damaged)?))),
            Some(other) => Err(StoreError::Refused(format!(
                "the export has format {other}, and this Turnkeep reads {VERSION}"
            ))),
            None => Err(StoreError::Refused("the file is not a Turnkeep export".into())),
        }
    }
}

impl<R: BufRead> Iterator for ExportReader<R> {
    type Item = Result<WholeSession, StoreError>;

    fn next(&mut self) -> Option<Self::Item> {
        let session = read_session(self.0.as_mut()?).map_err(damaged).transpose();
        self.0.take_if(|_| !matches!(session, Some(Ok(_))));
        session
    }
}

fn read_session(file: &mut impl Read) -> Result<Option<WholeSession>, Box<dyn std::error::Error>> {
    let (mut length, mut bytes) = ([0; 8], Vec::new());
    file.read_exact(&mut length)?;
    let length = u64::from_le_bytes(length);
    // Reading past the last session makes zstd check its checksum.
    if file.take(length.max(1)).read_to_end(&mut bytes)? as u64 != length {
        return Err("a session has the wrong length".into());
    }
    if length == 0 {
        return Ok(None);
    }
    let Exported { id, record, keys, values, turns, logs } = Exported::decode(Bytes::from(bytes))?;
    let block = |(number, bytes): (u32, Bytes)| {
        unpack(&bytes).map(|records| {
            (number, Block { entries: records.iter().map(Record::entries).sum(), bytes })
        })
    };
    let turns = turns.into_iter().zip(logs).map(block).collect::<Result<_, _>>()?;
    let session = WholeSession {
        row: decode_session(trailing_id(&id)?, record)?,
        rows: keys.into_iter().zip(values).collect(),
        turns,
    };
    session.check()?;
    Ok(Some(session))
}
