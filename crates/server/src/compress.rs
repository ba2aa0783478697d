//! Compressing a large snapshot, for clients that accept zstd.
//!
//! Only the first piece of a stream is compressed. The rest follows as raw blocks of the same frame
//! (RFC 8878, section 3.1.1.2), so a stream holds no compressor, and no token waits for one.

use axum::http::{HeaderMap, header};
use bytes::Bytes;
use std::cell::RefCell;
use std::io::{self, Write};
use zstd::stream::{raw, zio};

/// A smaller piece gains too little.
pub const WORTHWHILE_BYTES: usize = 16 << 10;
/// An empty raw block that is marked as the last.
pub const END: &[u8] = &[1, 0, 0];
const MAX_BLOCK_BYTES: usize = 128 << 10;
const LEVEL: i32 = 1;

pub fn is_accepted(headers: &HeaderMap) -> bool {
    let lists =
        headers.get_all(header::ACCEPT_ENCODING).into_iter().filter_map(|it| it.to_str().ok());
    lists.flat_map(|list| list.split(',')).any(|choice| {
        let (name, weight) = choice.split_once(';').unwrap_or((choice, ""));
        let weight =
            weight.split_once('=').and_then(|(_, weight)| weight.trim().parse::<f32>().ok());
        name.trim().eq_ignore_ascii_case("zstd") && weight != Some(0.0)
    })
}

/// The start of a frame, up to the end of a block that holds the last of `piece`.
pub fn begin(piece: &[u8]) -> io::Result<Bytes> {
    thread_local! {
        static CONTEXT: RefCell<zstd::zstd_safe::CCtx<'static>> = RefCell::default();
    }
    CONTEXT.with_borrow_mut(|context| {
        let mut encoder = raw::Encoder::with_context(context);
        raw::Operation::reinit(&mut encoder)?;
        encoder.set_parameter(raw::CParameter::CompressionLevel(LEVEL))?;
        let mut writer = zio::Writer::new(Vec::with_capacity(piece.len() / 2), encoder);
        writer.write_all(piece)?;
        writer.flush()?;
        Ok(writer.into_inner().0.into())
    })
}

pub fn raw_blocks(piece: &[u8]) -> Bytes {
    let mut blocks = Vec::with_capacity(piece.len() + END.len());
    for block in piece.chunks(MAX_BLOCK_BYTES) {
        blocks.extend(&((block.len() as u32) << 3).to_le_bytes()[..3]);
        blocks.extend(block);
    }
    blocks.into()
}
