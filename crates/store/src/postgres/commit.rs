//! A commit, as the arguments of the schema's `commit` function.

use super::database::Database;
use crate::{Change, Commit, Driver, Outcome, SessionRow, StoreError, Write};
use std::collections::BTreeMap;
use tokio_postgres::types::Type;
use uuid::Uuid;

const CALL: &str = "SELECT $schema.commit($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18, $19)";

fn column<'a, T>(commit: &'a Commit, value: impl Fn(&'a Write) -> T) -> Vec<T> {
    commit.writes.iter().map(value).collect()
}

fn of_row<'a, T>(commit: &'a Commit, value: impl Fn(&'a SessionRow) -> T) -> Vec<Option<T>> {
    column(commit, |write| write.row().map(|row| value(row)))
}

pub async fn send(database: &Database, commit: &Commit) -> Result<Vec<Outcome>, StoreError> {
    let change = |write: &Write| match write.change {
        Change::Keep => 0i16,
        Change::Create(_) => 1,
        Change::Replace(_) => 2,
        Change::Delete { .. } => 3,
    };
    let revision = |write: &Write| match write.change {
        Change::Delete { revision } => Some(revision as i64),
        _ => write.row().map(|row| row.revision as i64),
    };
    let node = |write: &Write| match write.row()?.driver {
        Driver::Node(node) => Some(node.0 as i64),
        Driver::Idle | Driver::Parked => None,
    };
    let tags = |row: &SessionRow| {
        format!(
            "{{{}}}",
            Vec::from_iter(row.tags.iter().map(|tag| (tag.0 as i64).to_string())).join(",")
        )
    };
    // One statement may not set a row twice, so only the last value for a key is sent.
    let mut rows = BTreeMap::new();
    for (write, number) in commit.writes.iter().zip(1i64..) {
        rows.extend(write.rows.iter().map(|(key, value)| ((number, key.as_bytes()), &value[..])));
    }
    let arguments = [
        (&(commit.node.0 as i64) as _, Type::INT8),
        (&(commit.number as i64) as _, Type::INT8),
        (&column(commit, |write| Uuid::from_u128(write.session.0)) as _, Type::UUID_ARRAY),
        (&column(commit, |write| write.epoch.0 as i64) as _, Type::INT8_ARRAY),
        (&column(commit, change) as _, Type::INT2_ARRAY),
        (&column(commit, |write| Some(write.append.as_ref()?.at?.0 as i64)) as _, Type::INT8_ARRAY),
        (
            &column(commit, |write| Some(write.append.as_ref()?.block.entries as i64)) as _,
            Type::INT8_ARRAY,
        ),
        (
            &column(commit, |write| Some(&write.append.as_ref()?.block.bytes[..])) as _,
            Type::BYTEA_ARRAY,
        ),
        (&of_row(commit, |row| row.name.as_str()) as _, Type::TEXT_ARRAY),
        (&of_row(commit, |row| row.epoch.0 as i64) as _, Type::INT8_ARRAY),
        (&column(commit, revision) as _, Type::INT8_ARRAY),
        (&of_row(commit, |row| i64::from(row.turn)) as _, Type::INT8_ARRAY),
        (&of_row(commit, |row| row.driver != Driver::Idle) as _, Type::BOOL_ARRAY),
        (&column(commit, node) as _, Type::INT8_ARRAY),
        (&of_row(commit, tags) as _, Type::TEXT_ARRAY),
        (&of_row(commit, |row| &row.body[..]) as _, Type::BYTEA_ARRAY),
        (&Vec::from_iter(rows.keys().map(|(number, _)| *number)) as _, Type::INT8_ARRAY),
        (&Vec::from_iter(rows.keys().map(|(_, key)| *key)) as _, Type::BYTEA_ARRAY),
        (&Vec::from_iter(rows.values().copied()) as _, Type::BYTEA_ARRAY),
    ];
    let verdicts: Vec<i16> = database.one(CALL, &arguments).await?.get(0);
    let outcome = |verdict| match verdict {
        0 => Outcome::Applied,
        1 => Outcome::Fenced,
        _ => Outcome::Conflict,
    };
    Ok(verdicts.into_iter().map(outcome).collect())
}
