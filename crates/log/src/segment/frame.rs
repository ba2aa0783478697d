//! The bytes of a segment. All numbers are little-endian.
//!
//! ```text
//! preamble: size of the file (8), checksum (4)
//! frame:    length of the payload (4), checksum of the payload (4), checksum (4), payload
//! ```
//!
//! The last checksum of each covers the fields before it, the segment's number and the offset, so
//! bytes that land in the wrong place never pass for a frame.

use std::io;

pub const PREAMBLE: usize = 12;
pub const HEADER: usize = 12;

fn checksum(fields: &[u8], segment: u64, offset: usize) -> [u8; 4] {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(fields);
    hasher.update(&segment.to_le_bytes());
    hasher.update(&(offset as u64).to_le_bytes());
    // Never zero, so that unused space is never a header.
    hasher.finalize().max(1).to_le_bytes()
}

/// The eight bytes of fields at `offset`, if their checksum holds.
fn fields(file: &[u8], segment: u64, offset: usize) -> Option<u64> {
    let (fields, rest) = file.get(offset..)?.split_first_chunk::<8>()?;
    (*rest.first_chunk()? == checksum(fields, segment, offset)).then(|| u64::from_le_bytes(*fields))
}

pub fn preamble(segment: u64, size: usize) -> Vec<u8> {
    let size = (size as u64).to_le_bytes();
    [&size[..], &checksum(&size, segment, 0)].concat()
}

/// The size that the file was made with.
pub fn declared_size(file: &[u8], segment: u64) -> Option<usize> {
    fields(file, segment, 0).map(|size| size as usize)
}

/// Fills in the header at the start of `frame`.
pub fn stamp(frame: &mut [u8], segment: u64, offset: usize) -> io::Result<()> {
    let (header, payload) = frame.split_at_mut(HEADER);
    let length = u32::try_from(payload.len()).map_err(io::Error::other)?;
    header[..4].copy_from_slice(&length.to_le_bytes());
    header[4..8].copy_from_slice(&crc32fast::hash(payload).to_le_bytes());
    let sum = checksum(&header[..8], segment, offset);
    header[8..].copy_from_slice(&sum);
    Ok(())
}

/// The payload of the frame at `offset`, if a whole one is there.
pub fn payload(file: &[u8], segment: u64, offset: usize) -> Option<&[u8]> {
    let fields = fields(file, segment, offset)?;
    let (length, sum) = (fields as u32 as usize, (fields >> 32) as u32);
    let payload = file.get(offset + HEADER..)?.get(..length)?;
    (crc32fast::hash(payload) == sum).then_some(payload)
}
