//! Commits that are durable in a segment and have not reached the tables.

use super::tables::Key;
use bytes::Bytes;
use std::collections::{BTreeMap, BTreeSet};
use turnkeep_log::{Block, Chunk, Position, SessionId, TurnId};

/// Blocks lie in pages in the order in which they came. A buffer for each turn would have thousands
/// growing at once, and every append would miss the processor's caches.
const PAGE_BYTES: usize = 256 << 10;

#[derive(Default)]
pub struct Overlay {
    /// `None` hides a key.
    pub index: BTreeMap<Key, Option<Bytes>>,
    pub logs: BTreeMap<TurnId, Blocks>,
    /// Sessions whose logs and rows are yet to be removed from the tables.
    pub deleted: BTreeSet<SessionId>,
    pages: Vec<Vec<u8>>,
}

/// One turn's blocks.
pub struct Blocks {
    pub start: Position,
    pub end: Position,
    pub bytes: usize,
    last: Place,
}

/// Where a block lies: its page, offset and length. In the page, the place of the turn's block
/// before it follows it.
type Place = [[u8; 4]; 3];

impl Overlay {
    pub fn append(&mut self, turn: TurnId, start: Position, entries: u64, block: &[u8]) {
        let room = block.len() + size_of::<Place>();
        if self.pages.last().is_none_or(|page| page.len() + room > page.capacity()) {
            self.pages.push(Vec::with_capacity(PAGE_BYTES.max(room)));
        }
        let number = self.pages.len() - 1;
        let page = &mut self.pages[number];
        let empty = Blocks { start, end: start, bytes: 0, last: Place::default() };
        let blocks = self.logs.entry(turn).or_insert(empty);
        let place = [number, page.len(), block.len()].map(|it| (it as u32).to_ne_bytes());
        page.extend_from_slice(block);
        page.extend_from_slice(std::mem::replace(&mut blocks.last, place).as_flattened());
        (blocks.end, blocks.bytes) = (start.advance(entries), blocks.bytes + block.len());
    }

    /// Joins the blocks of one of this overlay's turns.
    pub fn chunk(&self, blocks: &Blocks) -> Chunk {
        let (mut bytes, mut left, mut place) = (vec![0; blocks.bytes], blocks.bytes, blocks.last);
        while left > 0 {
            let [page, offset, length] = place.map(|it| u32::from_ne_bytes(it) as usize);
            let (block, after) = self.pages[page][offset..].split_at(length);
            left -= length;
            bytes[left..][..length].copy_from_slice(block);
            place.as_flattened_mut().copy_from_slice(&after[..size_of::<Place>()]);
        }
        let entries = blocks.end.0 - blocks.start.0;
        Chunk { start: blocks.start, block: Block { entries, bytes: bytes.into() } }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_turns_blocks_come_back_joined_however_they_fall_on_pages() {
        let turn = |number: usize| TurnId { session: SessionId(1), number: number as u32 };
        let (mut overlay, mut expected) = (Overlay::default(), [const { Vec::new() }; 3]);
        let sizes = [1, PAGE_BYTES - 26, 1, 50, PAGE_BYTES, PAGE_BYTES / 2, 3 * PAGE_BYTES, 7];
        for (index, size) in sizes.repeat(3).into_iter().enumerate() {
            let block = Vec::from_iter((index..index + size).map(|byte| byte as u8));
            overlay.append(turn(index % 3), Position(5 + index as u64 / 3), 1, &block);
            expected[index % 3].extend(block);
        }
        for (number, bytes) in expected.into_iter().enumerate() {
            let block = Block { entries: sizes.len() as u64, bytes: bytes.into() };
            assert!(
                overlay.chunk(&overlay.logs[&turn(number)]) == Chunk { start: Position(5), block }
            );
        }
    }
}
