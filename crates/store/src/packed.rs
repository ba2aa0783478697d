//! Blocks at rest: joined into long runs, and compressed with zstd.

use crate::StoreError;
use bytes::Bytes;
use std::cell::RefCell;
use std::io::Write;
use turnkeep_log::{Block, repack};
use zstd::bulk::Decompressor;
use zstd::stream::raw::{CParameter, Encoder, Operation};
use zstd::stream::zio;
use zstd::zstd_safe::CCtx;

const LEVEL: i32 = 1;
/// Shorter repeats save 4% of a text, and cost a quarter more time to read it.
const SHORTEST_MATCH: u32 = 7;

thread_local! {
    static COMPRESSOR: RefCell<CCtx<'static>> = RefCell::default();
    static DECOMPRESSOR: RefCell<Decompressor<'static>> = RefCell::default();
}

pub fn pack(blocks: &[u8]) -> Result<Vec<u8>, StoreError> {
    let (Block { bytes, .. }, seams) = repack(blocks)?;
    let compress = |context: &mut CCtx<'static>| {
        let mut encoder = Encoder::with_context(context);
        encoder.reinit()?;
        encoder.set_parameter(CParameter::CompressionLevel(LEVEL))?;
        encoder.set_parameter(CParameter::MinMatch(SHORTEST_MATCH))?;
        encoder.set_pledged_src_size(Some(bytes.len() as u64))?;
        let (mut packed, mut start) = (zio::Writer::new(Vec::new(), encoder), 0);
        for seam in seams {
            packed.write_all(&bytes[std::mem::replace(&mut start, seam)..seam])?;
            packed.flush()?;
        }
        packed.write_all(&bytes[start..])?;
        packed.finish().map(|()| packed.into_inner().0)
    };
    COMPRESSOR.with_borrow_mut(compress).map_err(|error| StoreError::Unavailable(error.to_string()))
}

pub fn unpack(packed: &[u8]) -> Result<Bytes, StoreError> {
    let size = zstd::zstd_safe::get_frame_content_size(packed)
        .ok()
        .flatten()
        .filter(|size| *size < 1 << 32);
    let bytes = size.and_then(|size| {
        DECOMPRESSOR.with_borrow_mut(|zstd| zstd.decompress(packed, size as usize).ok())
    });
    bytes
        .map(Bytes::from)
        .ok_or_else(|| StoreError::Damaged("a chunk of a log does not decompress".into()))
}
