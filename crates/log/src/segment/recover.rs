//! Reading segments back, and telling a torn write from damage.

use super::{Appender, SegmentError, Segments, file_name, frame};
use std::ops::Range;

/// What one segment holds.
#[derive(Debug)]
pub struct Scan<'a> {
    /// The payloads of its frames.
    pub frames: Vec<&'a [u8]>,
    /// Whether it has its closing frame, so that the log goes on in the next.
    pub closed: bool,
    /// Where the next frame goes, up to the last byte that a torn write left.
    pub torn: Range<usize>,
    size: usize,
}

/// Reads the frames of a segment. Bad bytes count as a torn write only if no frame follows them.
pub fn scan(file: &[u8], segment: u64) -> Result<Scan<'_>, SegmentError> {
    let damaged = |offset, what| SegmentError::Damaged { segment, offset, what };
    let size = frame::declared_size(file, segment).ok_or(damaged(0, "its preamble is wrong"))?;
    if file.len() < size {
        return Err(damaged(file.len(), "the file has been cut short"));
    }
    let (mut frames, mut offset) = (Vec::new(), frame::PREAMBLE);
    while let Some(payload) = frame::payload(file, segment, offset) {
        if payload.is_empty() {
            return Ok(Scan { frames, closed: true, torn: offset..offset, size });
        }
        frames.push(payload);
        offset += frame::HEADER + payload.len();
    }
    let end = file[offset..].iter().rposition(|byte| *byte != 0).map_or(offset, |i| offset + i + 1);
    if (offset + 1..end).any(|later| frame::payload(file, segment, later).is_some()) {
        return Err(damaged(offset, "a frame fails its checksum, and later frames follow it"));
    }
    Ok(Scan { frames, closed: false, torn: offset..end, size })
}

impl Segments {
    /// Hands every frame from segment `first` on to `visit`, and changes nothing. Returns the open
    /// segment, the torn bytes at its end and its size.
    pub fn replay<E: From<SegmentError>>(
        &self,
        first: u64,
        mut visit: impl FnMut(&[u8]) -> Result<(), E>,
    ) -> Result<(u64, Range<usize>, usize), E> {
        let present = self.numbers().map_err(SegmentError::from)?;
        let read = |segment| match present.contains(&segment) {
            true => Ok(self.read(segment)?),
            false => Err(SegmentError::Damaged { segment, offset: 0, what: "it is missing" }),
        };
        let mut segment = first;
        loop {
            let file = read(segment)?;
            let found = scan(&file, segment)?;
            found.frames.iter().try_for_each(|payload| visit(payload))?;
            if found.closed {
                segment += 1;
                continue;
            }
            for later in present.iter().filter(|later| **later > segment) {
                let file = read(*later)?;
                let spare = scan(&file, *later)?;
                if spare.closed || !spare.frames.is_empty() {
                    let what = "it breaks off, and a later segment goes on";
                    let offset = found.torn.start;
                    return Err(SegmentError::Damaged { segment, offset, what }.into());
                }
            }
            return Ok((segment, found.torn, found.size));
        }
    }

    /// Hands every sound frame from segment `first` on to `visit`, passing over whatever is not.
    pub fn salvage(&self, first: u64, mut visit: impl FnMut(&[u8])) {
        for segment in
            self.numbers().unwrap_or_default().into_iter().filter(|number| *number >= first)
        {
            let (file, mut offset) = (self.read(segment).unwrap_or_default(), frame::PREAMBLE);
            let end = file.iter().rposition(|byte| *byte != 0).unwrap_or(0);
            while offset < end {
                let payload = frame::payload(&file, segment, offset);
                payload.filter(|payload| !payload.is_empty()).map(&mut visit);
                offset += payload.map_or(1, |payload| frame::HEADER + payload.len());
            }
        }
    }

    /// [Replays](Self::replay) the log, drops a torn last frame, and goes on after the rest. Damage
    /// of any other kind is an error, and then nothing is written.
    pub fn recover<E: From<SegmentError>>(
        &self,
        first: u64,
        visit: impl FnMut(&[u8]) -> Result<(), E>,
    ) -> Result<Appender, E> {
        let (segment, torn, size) = self.replay(first, visit)?;
        let reopen = || {
            // A killed process leaves frames that were written and never synced. They are about to
            // be served, so they must be durable first.
            for closed in first..segment {
                self.disk.open(&file_name(closed))?.sync()?;
            }
            let mut file = self.disk.open(&file_name(segment))?;
            if !torn.is_empty() {
                let (name, bytes) = (file_name(segment), torn.len());
                tracing::warn!(segment = name, bytes, "dropping a torn last frame");
                file.write_at(torn.start, &vec![0; bytes])?;
            }
            file.sync().map(|()| file)
        };
        let file = reopen().map_err(SegmentError::from)?;
        Ok(Appender { segments: self.clone(), segment, file, offset: torn.start, size })
    }
}
