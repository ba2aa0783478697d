//! `turnkeep inspect` and `turnkeep replay`.

use super::{Remote, print, print_json};
use anyhow::{Result, ensure};
use clap::Args;
use serde_json::{Value, json};
use std::time::Duration;
use tokio::time::{Instant, sleep_until};

#[derive(Args)]
pub struct Flags {
    /// The session's id or full name
    session: String,
    /// The turn's number, from 1; the latest by default
    #[arg(long, value_name = "N")]
    turn: Option<u32>,
    #[command(flatten)]
    remote: Remote,
}

#[derive(Args)]
pub struct ReplayFlags {
    /// How many times faster than it was recorded
    #[arg(long, default_value_t = 1.0)]
    speed: f64,
    #[command(flatten)]
    flags: Flags,
}

impl Flags {
    async fn read(&self) -> Result<Value> {
        Ok(self.remote.client()?.inspect(&self.remote.session(&self.session), self.turn).await?)
    }
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

pub async fn inspect(flags: Flags) -> Result<()> {
    let turn = flags.read().await?;
    if flags.remote.json {
        return print_json(&turn);
    }
    let mut table = format!("turn {} of {}, {}\n", turn["turn"], turn["turns"], turn["turnId"]);
    let mut records = items(&turn["records"]).peekable();
    while let Some(record) = records.next() {
        let mut fields = record.as_object().cloned().unwrap_or_default();
        let [at, kind, branch, step, attempt] = ["at", "kind", "branch", "step", "attempt"]
            .map(|key| fields.remove(key).unwrap_or_default());
        if fields.remove("deltas").is_some() {
            // A live turn has a record for each commit.
            let goes_on = |next: &&Value| {
                ["kind", "branch", "step", "attempt", "artifactId"]
                    .iter()
                    .all(|key| next[key] == record[key])
            };
            let run = Vec::from_iter(
                [record]
                    .into_iter()
                    .chain(std::iter::from_fn(|| records.next_if(goes_on)))
                    .flat_map(|it| items(&it["deltas"])),
            );
            fields.insert("deltas".into(), run.len().into());
            fields.insert(
                "text".into(),
                String::from_iter(run.iter().filter_map(|delta| delta[1].as_str())).into(),
            );
        }
        let place = match (branch.as_str(), attempt.as_u64()) {
            (Some(branch), Some(attempt @ 1..)) => {
                format!("step {}#{attempt}", format!("{branch}.{step}").trim_start_matches('.'))
            }
            _ => String::new(),
        };
        let details = fields.iter().map(|(key, value)| format!(" {key}={:.80}", value.to_string()));
        let seconds = at.as_f64().unwrap_or_default() / 1e3;
        table += &format!(
            "{seconds:>9.3}s  {:<13}{place:<14}{}\n",
            kind.as_str().unwrap_or_default(),
            String::from_iter(details)
        );
    }
    print(table)
}

pub async fn replay(ReplayFlags { speed, flags }: ReplayFlags) -> Result<()> {
    ensure!(speed >= 0.001, "--speed must be at least 0.001");
    let (turn, began) = (flags.read().await?, Instant::now());
    for record in items(&turn["records"]) {
        let whole = [json!([record["at"], null])];
        let kind = record["kind"].as_str().unwrap_or_default();
        for moment in record["deltas"].as_array().map_or(&whole[..], |deltas| deltas) {
            let due = began
                + Duration::from_secs_f64(moment[0].as_f64().unwrap_or_default() / 1e3 / speed);
            if due > Instant::now() {
                sleep_until(due).await;
            }
            match (flags.remote.json, kind, moment[1].as_str()) {
                (true, _, Some(text)) => {
                    print_json(&json!({"at": moment[0], "kind": kind, "text": text}))?
                }
                (true, _, None) => print_json(record)?,
                (false, "text", Some(text)) => print(text)?,
                (false, "retracted" | "parked" | "resumed", _) => eprintln!("\n[{kind}]"),
                (false, "sealed", _) => print("\n")?,
                _ => {}
            }
        }
    }
    Ok(())
}
