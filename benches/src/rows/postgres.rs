//! `postgres`: `append` and `steps` on PostgreSQL, beside `COPY` and DBOS. Each run has a new server.

use super::append::{self, SECONDS, TURNS};
use super::{at_best, repeat, side_by_side, steps};
use crate::child::tool;
use crate::prose::PROSE;
use crate::report::{Better, Row, Sample};
use crate::schedule::now;
use anyhow::{Result, ensure};
use std::pin::pin;
use tokio::process::Command;
use tokio_postgres::NoTls;
use tokio_postgres::binary_copy::BinaryCopyInWriter;
use tokio_postgres::types::{ToSql, Type};
use turnkeep_tests::Postgres;

const TUNED: &[&str] = &["shared_buffers=1GB", "max_wal_size=8GB"];

pub async fn rows() -> Result<Vec<Row>> {
    // The database's own CPU time is not counted, so none is shown.
    let plain = |sample| Sample { cpu: None, ..sample };
    let appends =
        repeat(|| async { append::ours(&Postgres::start(TUNED).await.url()).await.map(plain) })
            .await?;
    let steps = repeat(|| async {
        steps::on_postgres(&Postgres::start(TUNED).await.url()).await.map(plain)
    })
    .await?;
    Ok(vec![
        Row::new("append on PostgreSQL", "tokens/s", Better::Higher, appends)
            .beside(
                "COPY",
                at_best(&[(2, 10_000), (4, 10_000), (4, 100_000)], |it| copy(it, 1)).await?,
                Some(2.0),
                Some(4.0),
            )
            .beside(
                "COPY",
                at_best(&[(2, 100_000), (4, 100_000)], |it| copy(it, 100)).await?,
                None,
                None,
            ),
        Row::new("steps on PostgreSQL", "steps/s", Better::Higher, steps).beside(
            "DBOS",
            at_best(&[(2, 2), (2, 8)], dbos).await?,
            Some(5.0),
            Some(15.0),
        ),
    ])
}

/// A row holds one token as `text`, or many as `text[]`.
async fn copy((connections, batch): (usize, usize), in_a_row: usize) -> Result<Sample> {
    let database = Postgres::start(TUNED).await;
    let (name, kind) =
        if in_a_row == 1 { ("text", Type::TEXT) } else { ("text[]", Type::TEXT_ARRAY) };
    database
        .sql(&format!(
            "CREATE TABLE tokens (turn int, place int, text {name}, PRIMARY KEY (turn, place))"
        ))
        .await;
    let (began, turns) = (now(), TURNS / connections);
    let lane = |lane| {
        let (url, types) = (database.url(), [Type::INT4, Type::INT4, kind.clone()]);
        async move {
            let ((client, connection), mut sent) = (tokio_postgres::connect(&url, NoTls).await?, 0);
            tokio::spawn(connection);
            while now() < began + SECONDS {
                let sink = client.copy_in("COPY tokens FROM STDIN BINARY").await?;
                let mut rows = pin!(BinaryCopyInWriter::new(sink, &types));
                for turn in lane * turns..(lane + 1) * turns {
                    for place in (sent / turns..(sent + batch) / turns).step_by(in_a_row) {
                        let (one, many);
                        let text: &(dyn ToSql + Sync) = if in_a_row == 1 {
                            one = PROSE.token(PROSE.first_of(turn) + place);
                            &one
                        } else {
                            many = Vec::from_iter(PROSE.of(turn, place..place + in_a_row));
                            &many
                        };
                        rows.as_mut().write(&[&(turn as i32), &(place as i32), text]).await?;
                    }
                }
                sent += rows.finish().await? as usize * in_a_row;
            }
            Ok(sent)
        }
    };
    let tokens: usize = side_by_side(connections, lane).await?.iter().sum();
    let note = format!("{in_a_row} to a row, {batch} a commit, {connections} connections");
    Ok(Sample { value: tokens as f64 / (now() - began), cpu: None, note })
}

async fn dbos((processes, threads): (usize, usize)) -> Result<Sample> {
    let database = Postgres::start(TUNED).await;
    let run = |seconds: f64| {
        let mut python = Command::new(tool("conda/bin/python"));
        python.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/dbos_steps.py"));
        // Or each would take over the runs of the other as its own.
        python.env("DBOS__VMID", fastrand::u64(..).to_string());
        python.args([
            database.url().replace("postgres:", "postgresql:"),
            seconds.to_string(),
            threads.to_string(),
        ]);
        async move {
            let output = python.output().await?;
            ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
            Ok(String::from_utf8(output.stdout)?
                .lines()
                .last()
                .unwrap_or_default()
                .parse::<f64>()?)
        }
    };
    // The first start makes its schema.
    run(0.0).await?;
    let value = side_by_side(processes, |_| run(SECONDS)).await?.iter().sum();
    Ok(Sample { value, cpu: None, note: format!("{processes} processes of {threads} threads") })
}
