//! Damage never gives a wrong or missing answer silently, and deleted data leaves the disk.
#![allow(clippy::unwrap_used, clippy::disallowed_methods)]

#[allow(dead_code)]
mod contract;

use contract::{Client, append, delete, replace};
use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use turnkeep_store::transfer::WholeSession;
use turnkeep_store::*;

type Image = BTreeMap<PathBuf, Option<Vec<u8>>>;

fn small() -> EmbeddedOptions {
    EmbeddedOptions { segment_bytes: 4096, ..EmbeddedOptions::default() }
}

/// Each file's bytes and each folder, by its path under `root`.
fn image(root: &Path, folder: &Path) -> Image {
    let mut all = Image::new();
    for path in
        root.join(folder).read_dir().unwrap().map(|entry| folder.join(entry.unwrap().file_name()))
    {
        if root.join(&path).is_dir() {
            all.extend(image(root, &path));
        }
        // No file here holds more; fjall reserves far more for its journal.
        let mut bytes = Vec::new();
        let read = File::open(root.join(&path))
            .and_then(|file| file.take(1 << 17).read_to_end(&mut bytes));
        all.insert(path, read.ok().map(|_| bytes));
    }
    all
}

fn restore(image: &Image) -> tempfile::TempDir {
    let root = tempfile::tempdir().unwrap();
    for (path, bytes) in image {
        let path = root.path().join(path);
        bytes
            .as_ref()
            .map_or_else(|| std::fs::create_dir(&path), |bytes| std::fs::write(&path, bytes))
            .unwrap();
    }
    root
}

/// The answer to every read.
async fn everything(store: &dyn Store) -> Result<String, StoreError> {
    let mut all =
        format!("{:?} {:?}", store.stranded().await?, store.list(Some(Tag(1)), None, 99).await?);
    for row in store.list(None, None, 99).await? {
        let mut whole = WholeSession::read(store, row.clone()).await?;
        // A checkpoint joins a log's blocks, and may run at any time.
        for (_, block) in &mut whole.turns {
            *block = turnkeep_log::repack(&block.bytes).unwrap().0;
        }
        all += &format!("{:?} {whole:?}", store.session(&row.name).await?);
    }
    Ok(all)
}

/// Returns the files, the answers, and after a crash the answers before the last commit.
async fn written(clean: bool) -> (Image, String, String) {
    let folder = tempfile::tempdir().unwrap();
    let mut client =
        Client::join(Arc::new(EmbeddedStore::open_with(folder.path(), small()).unwrap())).await;
    let mut last = None;
    for number in 1..25 {
        let mut row = client.open(number).await;
        let rows = vec![("key".into(), number.to_string().into())];
        client.apply(Write { rows, ..append(&row, 1, &["some", " more", " text"]) }).await;
        match number % 4 {
            1 => client.apply(delete(&row)).await,
            2 => client.apply(replace(&mut row, |row| row.driver = Driver::Idle)).await,
            _ => client.apply(replace(&mut row, |row| row.driver = Driver::Parked)).await,
        }
        last = Some(row);
    }
    let before_last = everything(&*client.store).await.unwrap();
    client.apply(append(&last.unwrap(), 4, &["THE LAST FRAME"])).await;
    let answers = everything(&*client.store).await.unwrap();
    if clean {
        client.store.close().await.unwrap();
    }
    drop(client);
    // Opening once more cuts fjall's unused journal down from its reserved size.
    drop(Survey::of(folder.path()).unwrap());
    (image(folder.path(), Path::new("")), answers, before_last)
}

#[tokio::test]
async fn a_thousand_flipped_bits_and_truncations_never_change_an_answer_silently() {
    let (mut random, mut tally) = (fastrand::Rng::with_seed(4), BTreeMap::<&str, u32>::new());
    for clean in [true, false] {
        let (whole, answers, before_last) = written(clean).await;
        let files = Vec::from_iter(
            whole.iter().filter(|(_, bytes)| bytes.as_ref().is_some_and(|it| !it.is_empty())),
        );
        for _ in 0..500 {
            let (path, mut damaged) = (random.choice(&files).unwrap().0, whole.clone());
            let bytes = damaged.get_mut(path).unwrap().as_mut().unwrap();
            let used = bytes.iter().rposition(|byte| *byte != 0).unwrap_or(0) + 1;
            let (offset, flips) = (random.usize(..used), random.u8(..4) > 0);
            let in_last_frame =
                !clean && flips && used - offset < 120 && bytes.windows(4).any(|it| it == b"LAST");
            if flips {
                bytes[offset] ^= 1 << random.u8(..8)
            } else {
                bytes.truncate(offset)
            }

            let folder = restore(&damaged);
            let read =
                async { everything(&EmbeddedStore::open_with(folder.path(), small())?).await };
            let outcome = match read.await {
                Ok(read) if read == answers => "harmless",
                Ok(read) if read == before_last && in_last_frame => "the last frame is dropped",
                Ok(read) => {
                    let same =
                        read.bytes().zip(answers.bytes()).take_while(|(a, b)| a == b).count();
                    let from = same.saturating_sub(100);
                    panic!(
                        "a silent change: {path:?} at {offset} of {used}, flipped: {flips}, clean: {clean}\n{:.400}\n{:.400}",
                        &read[from..],
                        &answers[from..]
                    )
                }
                Err(_) => "reported",
            };
            *tally.entry(outcome).or_default() += 1;
        }
    }
    println!("{tally:?}");
    assert!(tally["reported"] > 300, "{tally:?}");
}

/// Whether the files hold `text`, raw or in anything that the tables decode to.
fn holds(folder: &Path, text: &str) -> bool {
    let has = |bytes: &[u8]| bytes.windows(text.len()).any(|window| window == text.as_bytes());
    // Each place where a zstd frame begins is tried, so that old files count too.
    let unpacks = |bytes: &[u8]| {
        let frames = (0..bytes.len())
            .map(|at| &bytes[at..])
            .filter(|rest| rest.starts_with(&[0x28, 0xb5, 0x2f, 0xfd]));
        frames.map(|frame| zstd::Decoder::new(frame).unwrap().single_frame()).any(|mut frame| {
            let mut plain = Vec::new();
            _ = frame.read_to_end(&mut plain);
            has(&plain)
        })
    };
    image(folder, Path::new("")).values().flatten().any(|bytes| has(bytes) || unpacks(bytes))
}

#[tokio::test]
async fn deleted_text_leaves_the_files_by_itself_or_when_asked() {
    for by_itself in [true, false] {
        let folder = tempfile::tempdir().unwrap();
        let clean_every = Duration::from_millis(if by_itself { 50 } else { 3_600_000 });
        let store = Arc::new(
            EmbeddedStore::open_with(folder.path(), EmbeddedOptions { clean_every, ..small() })
                .unwrap(),
        );
        let mut client = Client::join(store.clone()).await;
        let (mut doomed, kept) = (client.open(1).await, client.open(2).await);
        let secrets = ["Qz7 in a log", "Xk2#row@9v", "Wj5%head!3"];
        client
            .apply(Write {
                rows: vec![("k".into(), secrets[1].into())],
                ..append(&doomed, 1, &[&secrets[0].repeat(50)])
            })
            .await;
        client.apply(replace(&mut doomed, |row| row.body = secrets[2].into())).await;
        for at in 1..200 {
            client.apply(append(&kept, at, &["kept"])).await;
        }
        store.compact().await.unwrap();
        assert!(secrets.iter().all(|secret| holds(folder.path(), secret)));

        client.apply(delete(&doomed)).await;
        if !by_itself {
            store.compact().await.unwrap();
        }
        let began = std::time::Instant::now();
        let left = || {
            std::panic::catch_unwind(|| {
                Vec::from_iter(secrets.into_iter().filter(|it| holds(folder.path(), it)))
            })
        };
        while left().map_or(true, |left| !left.is_empty()) {
            assert!(by_itself && began.elapsed().as_secs() < 30, "{:?} is still there", left());
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        assert_eq!(client.text(&kept, 0).await.len(), 1 + 4 * 199);
    }
}
