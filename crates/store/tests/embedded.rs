//! The embedded store: the contract, and what only a store on disk must do.
#![allow(clippy::unwrap_used)]

mod contract;

use contract::{Client, append, delete, replace};
use std::path::Path;
use std::sync::Arc;
use turnkeep_log::{Block, Entry, Position, Record, Time, repack};
use turnkeep_store::*;

/// Segments so small that checkpoints run all the time.
fn tiny() -> EmbeddedOptions {
    EmbeddedOptions { segment_bytes: 2048, ..EmbeddedOptions::default() }
}

contract!(in_memory, (EmbeddedStore::in_memory(), ()));
contract!(on_a_simulated_disk, (EmbeddedStore::simulated(&<_>::default(), tiny()).unwrap(), ()));
contract!(on_disk, {
    let folder = tempfile::tempdir().unwrap();
    (EmbeddedStore::open_with(folder.path(), tiny()).unwrap(), folder)
});

fn refusal(folder: &Path) -> String {
    EmbeddedStore::open_with(folder, tiny()).err().unwrap().to_string()
}

async fn reopen(folder: &Path) -> Client {
    let store = Arc::new(EmbeddedStore::open_with(folder, tiny()).unwrap());
    assert!(store.leases().await.unwrap().iter().all(|lease| lease.lapsed_for.is_some()));
    Client::join(store).await
}

#[tokio::test]
async fn everything_is_there_after_reopening_with_or_without_a_close() {
    let folder = tempfile::tempdir().unwrap();
    let mut client = reopen(folder.path()).await;
    let (mut row, gone) = (client.open(1).await, client.open(2).await);
    client.apply(delete(&gone)).await;
    let mut text = String::from("0");
    for round in 0..6 {
        for _ in 0..25 {
            client.apply(append(&row, text.len() as u64, &["x"])).await;
            text.push('x');
        }
        if round % 2 == 0 {
            client.apply(replace(&mut row, |row| row.body = vec![round].into())).await;
            client.store.close().await.unwrap();
        }
        drop(client);
        client = reopen(folder.path()).await;
        assert_eq!(client.text(&row, 0).await, text);
        assert_eq!(client.store.stranded().await.unwrap(), [row.clone()]);
        assert_eq!(client.store.session(&gone.name).await.unwrap(), None);
    }
    assert!(std::fs::read_dir(folder.path().join("segments")).unwrap().count() <= 4);
}

#[tokio::test]
async fn the_chunks_that_a_slow_turn_leaves_are_joined_at_its_end() {
    let folder = tempfile::tempdir().unwrap();
    let store = Arc::new(EmbeddedStore::open(folder.path()).unwrap());
    let mut client = Client::join(store.clone()).await;
    let row = client.open(1).await;
    let log = async || store.read(&[LogRange::turns(row.id, 1..=1)]).await.unwrap()[0][0].clone();
    for at in 1..4 {
        client.apply(append(&row, at, &["x"])).await;
        store.compact().await.unwrap();
    }
    let (before, seal) = (log().await, Record::new(Time::default(), Entry::Sealed(<_>::default())));
    let last = Some(Append { at: None, block: Block::of(std::slice::from_ref(&seal)) });
    client.apply(Write { append: last, ..append(&row, 4, &[]) }).await;
    store.compact().await.unwrap();

    let after = log().await;
    assert_eq!((before.chunks.len(), after.chunks.len()), (3, 1));
    let packed = |log: Vec<Record>| repack(&Block::of(&log).bytes).unwrap();
    let expected = [before.records(Position(0)).unwrap(), vec![seal]].concat();
    assert_eq!(packed(after.records(Position(0)).unwrap()), packed(expected));
}

#[tokio::test]
async fn after_a_failed_sync_nothing_more_is_acknowledged_and_reads_go_on() {
    let disk = SimulatedDisk::default();
    let mut client = Client::join(Arc::new(EmbeddedStore::simulated(&disk, tiny()).unwrap())).await;
    let row = client.open(1).await;
    for (number, syncs) in [(2, Some(0)), (3, None)] {
        disk.segments.fail_after(syncs);
        let commit = Commit { node: contract::NODE, number, writes: vec![append(&row, 1, &["x"])] };
        assert!(matches!(client.store.commit(commit.into()).await, Err(StoreError::Stopped(_))));
        assert_eq!(client.text(&row, 0).await, "0");
    }
}

#[tokio::test]
async fn a_locked_folder_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let _first = reopen(folder.path()).await;
    assert!(refusal(folder.path()).contains("locked by another"));
}

#[tokio::test]
async fn a_store_from_a_newer_version_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("FORMAT"), "turnkeep embedded store, format 2\n").unwrap();
    assert!(refusal(folder.path()).contains("newer Turnkeep"));
    assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 1);
}

#[tokio::test]
async fn tables_that_are_behind_the_oldest_segment_are_reported() {
    let folder = tempfile::tempdir().unwrap();
    let (tables, old) = (folder.path().join("tables"), folder.path().join("old"));
    drop(reopen(folder.path()).await);
    assert!(
        std::process::Command::new("cp")
            .arg("-r")
            .args([&tables, &old])
            .status()
            .unwrap()
            .success()
    );
    let mut client = reopen(folder.path()).await;
    client.open(1).await;
    client.store.close().await.unwrap();
    drop(client);
    std::fs::remove_dir_all(&tables).unwrap();
    std::fs::rename(&old, &tables).unwrap();
    assert!(refusal(folder.path()).contains("damaged"));
}
