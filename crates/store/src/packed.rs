//! Blocks at rest: joined into long runs, and compressed with zstd.

use crate::StoreError;
use bytes::Bytes;
use std::cell::RefCell;
use turnkeep_log::repack;
use zstd::bulk::{Compressor, Decompressor};

const LEVEL: i32 = 1;

thread_local! {
    static COMPRESSOR: RefCell<Compressor<'static>> = RefCell::default();
    static DECOMPRESSOR: RefCell<Decompressor<'static>> = RefCell::default();
}

pub fn pack(blocks: &[u8]) -> Result<Vec<u8>, StoreError> {
    let joined = repack(blocks)?;
    let compress = |zstd: &mut Compressor| {
        zstd.set_compression_level(LEVEL).and_then(|()| zstd.compress(&joined.bytes))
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
