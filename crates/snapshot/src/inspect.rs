//! A turn's records as JSON, for its owner to look into.
//!
//! Step results, errors' details and notes are private to the agent, so only their sizes are shown.

use serde_json::{Value, json};
use turnkeep_log::{Channel, Entry, Origin, Record};
use turnkeep_proto::Code;

/// One object for each record, with its `kind` and its time `at`, in milliseconds after the first.
pub fn inspect(records: &[Record]) -> Vec<Value> {
    let opened = records.first().map_or(0, |first| first.time().millis());
    let describe = |record: &Record| {
        let (origin, mut value) = describe(record, opened)?;
        value["at"] = record.time().millis().saturating_sub(opened).into();
        if let Some(Origin { branch, step, attempt }) = origin {
            (value["branch"], value["step"], value["attempt"]) =
                (json!(branch), json!(step), json!(attempt));
        }
        Some(value)
    };
    records.iter().filter_map(describe).collect()
}

fn describe(record: &Record, opened: u64) -> Option<(Option<&Origin>, Value)> {
    Some(match record.entry.as_ref()? {
        Entry::Opened(it) => (None, json!({"kind": "opened", "message": it.input.message})),
        Entry::RunStarted(it) => (None, json!({"kind": "runStarted", "message": it.message})),
        Entry::Deltas(run) => {
            let mut value = match run.channel() {
                Channel::Text => json!({"kind": "text"}),
                Channel::Thought => json!({"kind": "thought"}),
                Channel::Artifact(id) => json!({"kind": "artifact", "artifactId": id}),
            };
            value["deltas"] = run
                .iter(record.time())
                .map(|(text, at)| json!([at.millis().saturating_sub(opened), text]))
                .collect();
            (Some(run.origin()), value)
        }
        Entry::Event(it) => (Some(&it.origin), json!({"kind": "event", "event": it.event})),
        Entry::StepStarted(it) => (
            Some(&it.origin),
            json!({"kind": "stepStarted", "name": it.name, "type": format!("{:?}", it.kind())}),
        ),
        Entry::StepFinished(it) => (
            Some(&it.origin),
            json!({"kind": "stepFinished", "end": format!("{:?}", it.end()), "bytes": it.value.len()}),
        ),
        Entry::Retracted(origin) => (Some(origin), json!({"kind": "retracted"})),
        Entry::Usage(it) => (
            Some(&it.origin),
            json!({"kind": "usage", "inputTokens": it.input_tokens, "outputTokens": it.output_tokens}),
        ),
        Entry::Note(it) => (Some(&it.origin), json!({"kind": "note", "bytes": it.value.len()})),
        Entry::Payload(it) => (Some(&it.origin), json!({"kind": "payload", "value": it.value})),
        Entry::Parked(_) => (None, json!({"kind": "parked"})),
        Entry::Resumed(it) => (None, json!({"kind": "resumed", "afterCrash": it.after_crash})),
        Entry::Sealed(it) => {
            let (status, message) = it
                .failure
                .as_ref()
                .map_or(("OK", ""), |it| (Code::from_number(it.code).name(), &it.message));
            (
                None,
                json!({"kind": "sealed", "status": status, "message": message, "paused": it.paused}),
            )
        }
        Entry::Seed(_) => return None,
    })
}
