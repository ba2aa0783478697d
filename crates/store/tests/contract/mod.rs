//! What every store must do. `contract!` makes one test of each case for a store.

use bytes::Bytes;
use std::sync::Arc;
use std::time::Duration;
use turnkeep_log::*;
use turnkeep_store::{Outcome::*, *};

pub const NODE: NodeId = NodeId(u64::MAX - 6);
pub const HOUR: Duration = Duration::from_secs(3600);

/// `$make` gives a store, and something to keep alive beside it.
#[macro_export]
macro_rules! contract {
    ($(#[$attribute:meta])? $module:ident, $make:expr) => {
        $crate::contract!(@ [$(#[$attribute])?] $module, $make;
            a_log_reads_back_from_any_position,
            a_stale_epoch_is_fenced_and_does_not_fail_its_batch,
            a_wrong_position_or_revision_is_a_conflict,
            a_repeated_commit_gets_its_first_answer_and_applies_nothing,
            a_stop_lands_at_the_end_and_shuts_the_driver_out,
            a_taken_name_is_a_conflict,
            a_deleted_session_leaves_nothing_and_frees_its_name,
            listings_go_from_the_newest_and_follow_their_tags,
            turns_are_stranded_when_parked_or_when_their_lease_ends,
            any_text_comes_back_unchanged
        );
    };
    (@ $attributes:tt $module:ident, $make:expr; $($case:ident),*) => {
        mod $module {
            use super::*;
            $($crate::contract!(@case $attributes $case, $make);)*
        }
    };
    (@case [$($attribute:tt)*] $case:ident, $make:expr) => {
        #[tokio::test]
        $($attribute)*
        async fn $case() {
            let (store, _keep) = $make;
            contract::$case(contract::Client::join(std::sync::Arc::new(store)).await).await;
        }
    };
}

pub struct Client {
    pub store: Arc<dyn Store>,
    commits: u64,
}

impl Client {
    pub async fn join(store: Arc<dyn Store>) -> Self {
        store.join(NODE, HOUR).await.unwrap();
        Self { store, commits: 0 }
    }

    fn number(&mut self, writes: Vec<Write>) -> Arc<Commit> {
        self.commits += 1;
        Arc::new(Commit { node: NODE, number: self.commits, writes })
    }

    pub async fn commit(&mut self, writes: Vec<Write>) -> Vec<Outcome> {
        let commit = self.number(writes);
        self.store.commit(commit).await.unwrap()
    }

    pub async fn apply(&mut self, write: Write) {
        assert_eq!(self.commit(vec![write]).await, [Applied]);
    }

    /// Creates a session whose first turn is live and holds `0`.
    pub async fn open(&mut self, number: u128) -> SessionRow {
        let row = row(number);
        let change = Change::Create(row.clone().into());
        self.apply(Write { change, ..append(&row, 0, &["0"]) }).await;
        row
    }

    pub async fn text(&self, row: &SessionRow, from: u64) -> String {
        let range = LogRange { session: row.id, turns: 1..=u32::MAX, from: Position(from) };
        let mut text = String::new();
        for log in self.store.read(&[range]).await.unwrap().remove(0) {
            for record in log.records(Position(if log.turn == 1 { from } else { 0 })).unwrap() {
                let Some(Entry::Deltas(deltas)) = record.entry else { panic!("not text") };
                text += &deltas.text;
            }
        }
        text
    }

    async fn listed(&self, tag: Option<u64>, before: Option<u128>, limit: usize) -> Vec<u128> {
        let rows = self.store.list(tag.map(Tag), before.map(id), limit).await.unwrap();
        rows.iter().map(|row| row.id.0 >> 100).collect()
    }
}

fn id(number: u128) -> SessionId {
    SessionId(number << 100 | 0xff)
}

pub fn row(number: u128) -> SessionRow {
    SessionRow {
        id: id(number),
        name: format!("session {number}"),
        epoch: Epoch(1),
        revision: 1,
        turn: 1,
        driver: Driver::Node(NODE),
        tags: vec![Tag(u64::MAX), Tag(number as u64 % 2)],
        body: Bytes::from_static(b"\0body"),
    }
}

pub fn append(row: &SessionRow, at: u64, tokens: &[&str]) -> Write {
    let mut packer = Packer::default();
    for token in tokens {
        packer.push_delta(Channel::Text, &Origin::default(), token, Time::from_millis(1));
    }
    let append = Some(Append { at: Some(Position(at)), block: packer.take() });
    Write { session: row.id, epoch: row.epoch, change: Change::Keep, append, rows: Vec::new() }
}

/// Edits `row` into its next revision, and returns the write that stores that.
pub fn replace(row: &mut SessionRow, edit: impl FnOnce(&mut SessionRow)) -> Write {
    let write = Write { append: None, ..append(row, 0, &[]) };
    row.revision += 1;
    edit(row);
    Write { change: Change::Replace(row.clone().into()), ..write }
}

pub fn delete(row: &SessionRow) -> Write {
    Write { change: Change::Delete { revision: row.revision }, append: None, ..append(row, 0, &[]) }
}

pub async fn a_log_reads_back_from_any_position(mut client: Client) {
    let mut row = client.open(1).await;
    for at in (1..100).step_by(2) {
        client.apply(append(&row, at, &["a", "b"])).await;
    }
    let next_turn = append(&row, 0, &["next"]).append;
    client.apply(Write { append: next_turn, ..replace(&mut row, |row| row.turn = 2) }).await;
    let first = format!("0{}", "ab".repeat(50));
    for from in 0..=first.len() {
        assert_eq!(client.text(&row, from as u64).await, format!("{}next", &first[from..]));
    }
    assert_eq!(client.store.session(&row.name).await.unwrap(), Some(row));
}

pub async fn a_stale_epoch_is_fenced_and_does_not_fail_its_batch(mut client: Client) {
    let (mut taken, other) = (client.open(1).await, client.open(2).await);
    let mut stale = append(&taken, 1, &["stale"]);
    stale.rows.push(("key".into(), Bytes::new()));
    client.apply(replace(&mut taken, |row| row.epoch = Epoch(2))).await;
    assert_eq!(client.commit(vec![stale, append(&other, 1, &["ok"])]).await, [Fenced, Applied]);
    assert_eq!(client.text(&taken, 0).await, "0");
    assert_eq!(client.text(&other, 0).await, "0ok");
    assert_eq!(client.store.row(taken.id, "key").await.unwrap(), None);
    let epochs = client.store.epochs(&[other.id, id(9), taken.id]).await.unwrap();
    assert_eq!(epochs, [Some(Epoch(1)), None, Some(Epoch(2))]);
}

pub async fn a_wrong_position_or_revision_is_a_conflict(mut client: Client) {
    let mut row = client.open(1).await;
    let (outdated, outdated_delete) = (replace(&mut row.clone(), |_| {}), delete(&row));
    client.apply(replace(&mut row, |_| {})).await;
    let half_right =
        Write { append: append(&row, 5, &["x"]).append, ..replace(&mut row.clone(), |_| {}) };
    for write in
        [append(&row, 0, &["x"]), append(&row, 2, &["x"]), outdated, outdated_delete, half_right]
    {
        assert_eq!(client.commit(vec![write]).await, [Conflict]);
    }
    assert_eq!(client.text(&row, 0).await, "0");
    assert_eq!(client.store.session(&row.name).await.unwrap(), Some(row));
}

pub async fn a_repeated_commit_gets_its_first_answer_and_applies_nothing(mut client: Client) {
    let (mut row, other) = (client.open(1).await, client.open(2).await);
    let mut anywhere = append(&row, 0, &["once"]);
    anywhere.append.as_mut().unwrap().at = None;
    let commit = client.number(vec![anywhere, append(&other, 7, &["x"])]);
    assert_eq!(client.store.commit(commit.clone()).await.unwrap(), [Applied, Conflict]);

    // The answer stands even after another node has fenced the sender.
    client.store.join(NodeId(8), HOUR).await.unwrap();
    let writes = vec![replace(&mut row, |row| row.epoch = Epoch(2))];
    client.store.commit(Commit { node: NodeId(8), number: 1, writes }.into()).await.unwrap();
    assert_eq!(client.store.commit(commit).await.unwrap(), [Applied, Conflict]);
    assert_eq!(client.text(&row, 0).await, "0once");
}

pub async fn a_stop_lands_at_the_end_and_shuts_the_driver_out(mut client: Client) {
    let mut row = client.open(1).await;
    client.apply(append(&row, 1, &["a"])).await;
    let late = append(&row, 3, &["late"]);
    let seal = append(&row, 0, &["."]).append.map(|append| Append { at: None, ..append });
    let stop = replace(&mut row, |row| (row.epoch, row.driver) = (Epoch(2), Driver::Idle));
    client.apply(Write { append: seal, ..stop }).await;
    assert_eq!(client.commit(vec![late]).await, [Fenced]);
    assert_eq!(client.commit(vec![append(&row, 3, &["sealed"])]).await, [Conflict]);
    assert_eq!(client.text(&row, 0).await, "0a.");
}

pub async fn a_taken_name_is_a_conflict(mut client: Client) {
    let first = client.open(1).await;
    let second = SessionRow { name: first.name.clone(), ..row(2) };
    let create =
        Write { change: Change::Create(second.clone().into()), ..append(&second, 0, &["x"]) };
    assert_eq!(client.commit(vec![create]).await, [Conflict]);
    assert_eq!(client.text(&second, 0).await, "");
    assert_eq!(client.store.session(&first.name).await.unwrap(), Some(first));
}

pub async fn a_deleted_session_leaves_nothing_and_frees_its_name(mut client: Client) {
    let old = client.open(1).await;
    let rows = vec![("a".into(), Bytes::from("1")), ("b".into(), Bytes::from("2"))];
    client.apply(Write { rows: rows.clone(), ..append(&old, 1, &["secret"]) }).await;
    assert_eq!(client.store.rows(old.id).await.unwrap(), rows);
    assert_eq!(client.store.row(old.id, "b").await.unwrap(), Some("2".into()));
    client.apply(delete(&old)).await;

    let new = SessionRow { name: old.name.clone(), ..row(2) };
    client
        .apply(Write { change: Change::Create(new.clone().into()), ..append(&new, 0, &["new"]) })
        .await;
    for at in 1..40 {
        assert_eq!(client.text(&old, 0).await, "");
        assert_eq!(client.store.row(old.id, "b").await.unwrap(), None);
        assert_eq!(client.store.rows(old.id).await.unwrap(), []);
        assert_eq!(client.listed(Some(u64::MAX), None, 9).await, [2]);
        let writes = vec![append(&old, 2, &["late"]), append(&new, at, &["filler"])];
        assert_eq!(client.commit(writes).await, [Fenced, Applied]);
    }
}

pub async fn listings_go_from_the_newest_and_follow_their_tags(mut client: Client) {
    let mut rows = Vec::new();
    for number in 1..=300 {
        rows.push(client.open(number).await);
    }
    assert_eq!(client.listed(None, None, 3).await, [300, 299, 298]);
    assert_eq!(client.listed(Some(1), Some(5), 9).await, [3, 1]);
    let untag = rows[10..].iter_mut().map(|row| replace(row, |row| row.tags = vec![Tag(7)]));
    assert!(client.commit(untag.collect()).await.iter().all(|outcome| *outcome == Applied));
    assert_eq!(client.listed(Some(0), None, 3).await, [10, 8, 6]);
    assert_eq!(client.listed(Some(7), None, 1000).await, Vec::from_iter((11..=300).rev()));
}

pub async fn turns_are_stranded_when_parked_or_when_their_lease_ends(mut client: Client) {
    let (mut parked, driven, mut idle) =
        (client.open(1).await, client.open(2).await, client.open(3).await);
    client.apply(replace(&mut parked, |row| row.driver = Driver::Parked)).await;
    client.apply(replace(&mut idle, |row| row.driver = Driver::Idle)).await;
    let store = &client.store;
    assert!(store.renew(NODE, HOUR).await.unwrap());
    assert_eq!(store.stranded().await.unwrap(), [parked.clone()]);
    assert_eq!(store.leases().await.unwrap(), [NodeLease { node: NODE, lapsed_for: None }]);

    assert!(store.renew(NODE, Duration::ZERO).await.unwrap());
    assert!(!store.renew(NODE, HOUR).await.unwrap());
    assert!(!store.renew(NodeId(9), HOUR).await.unwrap());
    assert!(store.leases().await.unwrap()[0].lapsed_for.is_some());
    assert_eq!(store.stranded().await.unwrap(), [parked, driven]);
}

pub async fn any_text_comes_back_unchanged(mut client: Client) {
    let text = "nul \0, emoji 👩‍👩‍👧, right-to-left שלום \u{202e}, '); DROP TABLE x; --";
    let row = client.open(1).await;
    let rows = vec![(text.to_owned(), Bytes::from(text))];
    client.apply(Write { rows: rows.clone(), ..append(&row, 1, &[text]) }).await;
    assert_eq!(client.text(&row, 1).await, text);
    assert_eq!(client.store.rows(row.id).await.unwrap(), rows);
}
