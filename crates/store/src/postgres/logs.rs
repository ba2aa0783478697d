//! Reading logs, and packing those of sealed turns.

use super::database::Database;
use crate::{LogRange, StoreError, packed};
use bytes::Bytes;
use tokio::sync::mpsc::Receiver;
use tokio_postgres::types::Type;
use turnkeep_log::{Block, Chunk, Position, TurnId, TurnLog};
use uuid::Uuid;

const READ: &str = "
    SELECT r.n, b.turn, b.start, b.finish, b.packed, b.bytes, (SELECT $schema.vouch())
    FROM unnest($1, $2, $3, $4) WITH ORDINALITY AS r (session, first, last, position, n)
    CROSS JOIN LATERAL (
        SELECT * FROM $schema.blocks b
        WHERE b.session = r.session AND (b.turn, b.finish) > (r.first, r.position)
            AND b.turn BETWEEN r.first AND r.last
        ORDER BY b.turn, b.finish
    ) b";

/// A turn with no more rows and bytes than these gains too little from packing.
const FEW_ROWS: usize = 4;
const FEW_BYTES: usize = 2048;
const TURNS_PER_ROUND: usize = 32;

pub async fn read(
    database: &Database,
    ranges: &[LogRange],
) -> Result<Vec<Vec<TurnLog>>, StoreError> {
    let column = |value: fn(&LogRange) -> i64| Vec::from_iter(ranges.iter().map(value));
    let parameters = [
        (
            &Vec::from_iter(ranges.iter().map(|range| Uuid::from_u128(range.session.0))) as _,
            Type::UUID_ARRAY,
        ),
        (&column(|range| (*range.turns.start()).into()) as _, Type::INT8_ARRAY),
        (&column(|range| (*range.turns.end()).into()) as _, Type::INT8_ARRAY),
        (&column(|range| range.from.0 as i64) as _, Type::INT8_ARRAY),
    ];
    let mut rows = database.query(READ, &parameters).await?;
    rows.sort_by_cached_key(|row| [0, 1, 2].map(|index| row.get::<_, i64>(index)));
    let mut all = vec![Vec::<TurnLog>::new(); ranges.len()];
    for row in rows {
        let [range, turn, start, finish] =
            [0, 1, 2, 3].map(|index| row.get::<_, i64>(index) as u64);
        let bytes = if row.get(4) {
            packed::unpack(row.get(5))?
        } else {
            Bytes::copy_from_slice(row.get(5))
        };
        let chunk = Chunk {
            start: Position(start),
            block: Block { entries: finish.saturating_sub(start), bytes },
        };
        let logs = &mut all[range as usize - 1];
        match logs.last_mut() {
            Some(log) if u64::from(log.turn) == turn => log.chunks.push(chunk),
            _ => logs.push(TurnLog { turn: turn as u32, chunks: vec![chunk] }),
        }
    }
    Ok(all)
}

/// A live turn gets a row with each commit. Once it is sealed, one row takes their place.
pub async fn keep_packing(database: Database, mut sealed: Receiver<TurnId>) {
    let mut turns = Vec::new();
    while sealed.recv_many(&mut turns, TURNS_PER_ROUND).await > 0 {
        if let Err(error) = pack(&database, &std::mem::take(&mut turns)).await {
            tracing::debug!(%error, "some turns stay unpacked");
        }
    }
}

async fn pack(database: &Database, turns: &[TurnId]) -> Result<(), StoreError> {
    let ranges = Vec::from_iter(turns.iter().map(|turn| LogRange::turn(*turn, Position(0))));
    for (turn, logs) in turns.iter().zip(read(database, &ranges).await?) {
        let Some(TurnLog { chunks, .. }) = logs.into_iter().next() else { continue };
        let bytes = Vec::from_iter(chunks.iter().map(|chunk| &chunk.block.bytes[..])).concat();
        let is_whole = chunks
            .iter()
            .try_fold(Position(0), |at, chunk| (at == chunk.start).then(|| chunk.end()));
        let Some(end) = is_whole.filter(|_| chunks.len() > FEW_ROWS || bytes.len() > FEW_BYTES)
        else {
            continue;
        };
        let Ok(whole) = tokio::task::spawn_blocking(move || packed::pack(&bytes)).await else {
            continue;
        };
        let parameters = [
            (&Uuid::from_u128(turn.session.0) as _, Type::UUID),
            (&i64::from(turn.number) as _, Type::INT8),
            (&(end.0 as i64) as _, Type::INT8),
            (&whole? as _, Type::BYTEA),
        ];
        database.query("SELECT $schema.pack($1, $2, $3, $4)", &parameters).await?;
    }
    Ok(())
}
