//! Compressing a large snapshot, for clients that accept zstd.
//!
//! Only the first piece of a stream is compressed. The rest follows as raw blocks of the same frame
//! (RFC 8878, section 3.1.1.2), so a tail holds no compressor, and no token waits for one.

use crate::budget::UNREAD_EVENTS;
use axum::http::{HeaderMap, header};
use bytes::Bytes;
use std::cell::Cell;
use std::io::{self, Write};
use zstd::stream::{raw, zio};
use zstd::zstd_safe::ParamSwitch;

/// A smaller piece gains too little.
pub const WORTHWHILE_BYTES: usize = 16 << 10;
/// An empty raw block that is marked as the last.
pub const END: &[u8] = &[1, 0, 0];
/// About what an encoder takes, which a client that stops reading would hold.
const ENCODER_BYTES: usize = 1 << 20;
const MAX_BLOCK_BYTES: usize = 128 << 10;
/// Hardly any search for repeats, but entropy coding, which fast levels otherwise leave out. On prose
/// this is a third of level 1's time for 56% of the size, against its 43%.
const SETTINGS: [raw::CParameter; 3] = [
    raw::CParameter::CompressionLevel(-100),
    raw::CParameter::LiteralCompressionMode(ParamSwitch::Enable),
    // One block, as the client keeps a window for as long as its stream lasts.
    raw::CParameter::WindowLog(MAX_BLOCK_BYTES.ilog2()),
];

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

thread_local! {
    /// Making one takes longer than using it.
    static SPARE: Cell<Option<raw::Encoder<'static>>> = const { Cell::new(None) };
}

/// The start of a frame that holds `piece`. It is compressed block by block as it is sent, so the
/// client decodes one while we encode the next.
pub fn begin(piece: Bytes) -> io::Result<impl Iterator<Item = io::Result<Bytes>>> {
    let mut encoder = SPARE.take().map_or_else(|| raw::Encoder::new(0), Ok)?;
    raw::Operation::reinit(&mut encoder)?;
    SETTINGS.into_iter().try_for_each(|setting| encoder.set_parameter(setting))?;
    let mut claim = UNREAD_EVENTS.claim();
    claim.grow_to(ENCODER_BYTES);
    let mut left = Some((piece, zio::Writer::new(Vec::new(), encoder), claim));
    Ok(std::iter::from_fn(move || {
        let (piece, writer, _) = left.as_mut()?;
        let block = piece.split_to(piece.len().min(MAX_BLOCK_BYTES));
        writer.writer_mut().reserve(block.len());
        let written = writer.write_all(&block).and_then(|()| writer.flush());
        let block = UNREAD_EVENTS.count(std::mem::take(writer.writer_mut()).into());
        if let Some((_, writer, _)) = left.take_if(|(piece, ..)| piece.is_empty()) {
            SPARE.set(Some(writer.into_inner().1));
        }
        Some(written.map(|()| block))
    }))
}

pub fn raw_blocks(piece: &[u8]) -> Bytes {
    let mut blocks = Vec::with_capacity(piece.len() + END.len());
    for block in piece.chunks(MAX_BLOCK_BYTES) {
        blocks.extend(&((block.len() as u32) << 3).to_le_bytes()[..3]);
        blocks.extend(block);
    }
    blocks.into()
}
