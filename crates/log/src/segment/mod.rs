//! Segment files: where a commit becomes durable, as one checksummed frame and one sync.
//!
//! A segment is filled with zeros before use, so that a sync has no metadata to write. It ends with
//! an empty frame, which is written only once the next segment exists. So a missing or shortened
//! file always shows, and the only loss that looks like a crash is that of the very last frame.

mod disk;
mod frame;
mod memory;
mod recover;

pub use disk::{Disk, DiskFile, Folder};
pub use memory::MemoryDisk;
pub use recover::{Scan, scan};

use std::io;
use std::sync::Arc;

/// Why segments cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum SegmentError {
    /// The disk failed.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// A segment does not hold what was written to it.
    #[error("segment {} is damaged at byte {offset}: {what}", file_name(*.segment))]
    Damaged {
        /// The segment's number.
        segment: u64,
        /// Where the damage begins.
        offset: usize,
        /// What is wrong.
        what: &'static str,
    },
}

fn file_name(segment: u64) -> String {
    format!("{segment:016}.seg")
}

/// Makes and frees segments. This work is slow, and may be done beside the [`Appender`]'s.
#[derive(Clone)]
pub struct Segments {
    disk: Arc<dyn Disk>,
    size: usize,
}

impl Segments {
    /// Segments of `size` bytes on `disk`. A frame that is larger grows its segment.
    pub fn new(disk: Arc<dyn Disk>, size: usize) -> Self {
        Self { disk, size }
    }

    /// Makes sure that an empty segment with this number exists.
    pub fn prepare(&self, segment: u64) -> io::Result<()> {
        self.prepare_paced(segment, |_| {})
    }

    /// The same, but between pieces of the work it tells `pause` how far it has come, from 0 to 1.
    pub fn prepare_paced(&self, segment: u64, pause: impl Fn(f64)) -> io::Result<()> {
        // Small syncs, so that no commit waits behind one large flush.
        const PIECE: usize = 1 << 20;
        const UNFINISHED: &str = "next.tmp";
        if self.disk.list()?.contains(&file_name(segment)) {
            return self.disk.sync();
        }
        let mut file = self.disk.create(UNFINISHED)?;
        let zeros = vec![0; PIECE.min(self.size)];
        for offset in (0..self.size).step_by(PIECE) {
            pause(offset as f64 / self.size as f64);
            file.write_at(offset, &zeros[..zeros.len().min(self.size - offset)])?;
            file.sync()?;
        }
        file.write_at(0, &frame::preamble(segment, self.size))?;
        file.sync()?;
        self.disk.rename(UNFINISHED, &file_name(segment))?;
        self.disk.sync()
    }

    /// Removes every segment before this one.
    pub fn free_before(&self, segment: u64) -> io::Result<()> {
        for old in self.numbers()?.into_iter().filter(|number| *number < segment) {
            self.disk.remove(&file_name(old))?;
        }
        self.disk.sync()
    }

    /// The numbers of the segments that exist, in order.
    pub fn numbers(&self) -> io::Result<Vec<u64>> {
        let names = self.disk.list()?;
        let mut numbers: Vec<u64> =
            names.iter().filter_map(|name| name.strip_suffix(".seg")?.parse().ok()).collect();
        numbers.sort_unstable();
        Ok(numbers)
    }

    /// The bytes of a segment.
    pub fn read(&self, segment: u64) -> io::Result<Vec<u8>> {
        self.disk.read(&file_name(segment))
    }
}

/// Appends frames. After an error it must not be used again: what reached the disk is unknown.
pub struct Appender {
    segments: Segments,
    segment: u64,
    file: Box<dyn DiskFile>,
    offset: usize,
    size: usize,
}

impl Appender {
    /// Room to leave at the start of the buffer that is passed to [`append`](Self::append).
    pub const HEADER: usize = frame::HEADER;

    /// The segment that is being written.
    pub fn segment(&self) -> u64 {
        self.segment
    }

    /// Whether this segment holds no frame.
    pub fn is_empty(&self) -> bool {
        self.offset == frame::PREAMBLE
    }

    /// Whether half of this segment is used.
    pub fn is_half_full(&self) -> bool {
        self.offset > self.size / 2
    }

    /// Whether a frame of this length belongs in the next segment.
    pub fn is_full_for(&self, length: usize) -> bool {
        !self.is_empty() && self.offset + length + frame::HEADER > self.size
    }

    /// Writes and syncs `frame`: [`HEADER`](Self::HEADER) bytes of room, then at least one more.
    pub fn append(&mut self, frame: &mut [u8]) -> io::Result<()> {
        frame::stamp(frame, self.segment, self.offset)?;
        self.file.write_at(self.offset, frame)?;
        self.file.sync()?;
        self.offset += frame.len();
        Ok(())
    }

    /// Ends this segment and goes on in the next, which must have been
    /// [prepared](Segments::prepare).
    pub fn roll(&mut self) -> io::Result<()> {
        let next = self.segments.disk.open(&file_name(self.segment + 1))?;
        self.append(&mut [0; frame::HEADER])?;
        self.segment += 1;
        self.file = next;
        self.offset = frame::PREAMBLE;
        self.size = self.segments.size;
        Ok(())
    }
}
