//! `turnkeep verify`, `salvage`, `backup` and `compact`.

use crate::progress;
use crate::store::{DataFlag, StoreFlags};
use crate::transfer::importer;
use anyhow::{Context, Result, ensure};
use clap::Args;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use turnkeep::proto::CancelAssistantTurnRequest;
use turnkeep::{Agent, AgentError, Caller, Config, EmbeddedStore, Engine, OnCrash, Store, Turn};
use turnkeep_store::transfer::{Importer, Scan, WholeSession};
use turnkeep_store::{SessionRow, Survey};

#[derive(Args)]
pub struct CopyFlags {
    /// The new folder
    to: PathBuf,
    #[command(flatten)]
    from: DataFlag,
}

/// Reads each session whole, and hands the sound ones to `copy`. Returns how many those were.
async fn read_all(
    store: &dyn Store,
    sessions: Vec<SessionRow>,
    problems: &mut Vec<String>,
    mut copy: Option<&mut Importer<'_>>,
) -> Result<usize> {
    let (bar, mut sound) = (progress::bar(Some(sessions.len() as u64), "sessions"), 0);
    for row in bar.wrap_iter(sessions.into_iter()) {
        let name = row.name.clone();
        match (WholeSession::read(store, row).await, &mut copy) {
            (Err(error), _) => problems.push(format!("{name}: {error}")),
            (Ok(session), Some(importer)) => sound += importer.add(session).await.map(|()| 1)?,
            (Ok(_), None) => sound += 1,
        }
    }
    bar.finish_and_clear();
    Ok(sound)
}

fn report(sound: usize, problems: &[String], advice: &str) -> Result<()> {
    problems.iter().for_each(|problem| println!("damaged: {problem}"));
    println!("{sound} sessions are sound");
    ensure!(problems.is_empty(), "{advice}");
    Ok(())
}

pub async fn verify(flags: StoreFlags) -> Result<()> {
    if flags.postgres.is_none() {
        return verify_folder(&flags.folder.data).await;
    }
    let (store, mut scan, mut sessions, mut problems) =
        (flags.open_existing().await?, Scan::default(), Vec::new(), Vec::new());
    while let Some(row) = scan.next(&*store).await? {
        sessions.push(row);
    }
    let sound = read_all(&*store, sessions, &mut problems, None).await?;
    report(sound, &problems, "the store is damaged, or those sessions were deleted meanwhile")
}

async fn verify_folder(folder: &Path) -> Result<()> {
    let mut survey = Survey::of(folder)?;
    let sound =
        read_all(&survey.store, std::mem::take(&mut survey.sessions), &mut survey.problems, None)
            .await?;
    report(sound, &survey.problems, "the store is damaged; `turnkeep salvage` copies what is sound")
}

pub async fn salvage(CopyFlags { to, from }: CopyFlags) -> Result<()> {
    ensure!(!to.exists(), "{} exists already", to.display());
    let (mut survey, target) = (Survey::of(&from.data)?, Arc::new(EmbeddedStore::open(&to)?));
    let mut importer = importer(&*target).await?;
    let sessions = std::mem::take(&mut survey.sessions);
    let sound =
        read_all(&survey.store, sessions, &mut survey.problems, Some(&mut importer)).await?;
    let clashes = importer.finish().await?.clashes;
    survey
        .problems
        .extend(clashes.iter().map(|name| format!("{name}: two sessions have this name")));
    if !survey.problems.is_empty() {
        end_live_turns(target.clone()).await?;
    }
    target.close().await?;
    report(
        sound - clashes.len(),
        &survey.problems,
        &format!("what is listed above is not in {}", to.display()),
    )
}

/// A lost commit may have been the start of an effect, so no live turn may go on.
async fn end_live_turns(store: Arc<EmbeddedStore>) -> Result<()> {
    struct Idle;
    impl Agent for Idle {
        async fn run(&self, _: &mut Turn) -> Result<(), AgentError> {
            std::future::pending().await
        }
    }
    let config = Config {
        on_crash: OnCrash::Abandon,
        pickup_after: std::time::Duration::MAX,
        ..Config::default()
    };
    let engine = Engine::builder_shared(store.clone(), Idle)
        .config(config)
        .authorizer(turnkeep::AllowAll)
        .start()
        .await?;
    for row in store.stranded().await? {
        engine
            .cancel(
                &Caller::local(),
                CancelAssistantTurnRequest { name: row.name, turn_id: String::new() },
            )
            .await?;
    }
    engine.shutdown().await;
    Ok(())
}

pub async fn backup(CopyFlags { to, from }: CopyFlags) -> Result<()> {
    EmbeddedStore::back_up(&from.data, &to)?;
    let artifacts = from.data.join("artifacts");
    if artifacts.exists() {
        copy_folder(&artifacts, &to.join("artifacts")).context("cannot copy the artifacts")?;
    }
    verify_folder(&to).await
}

/// What the server deletes meanwhile is passed over.
fn copy_folder(from: &Path, to: &Path) -> std::io::Result<()> {
    std::fs::create_dir(to)?;
    for entry in from.read_dir()? {
        let (from, to) = entry.map(|entry| (entry.path(), to.join(entry.file_name())))?;
        let copy_file =
            || std::fs::copy(&from, &to).and_then(|_| std::fs::File::open(&to)?.sync_all());
        match if from.is_dir() { copy_folder(&from, &to) } else { copy_file() } {
            Err(error) if error.kind() != std::io::ErrorKind::NotFound => return Err(error),
            _ => {}
        }
    }
    Ok(())
}

pub async fn compact(flag: DataFlag) -> Result<()> {
    EmbeddedStore::require(&flag.data)?;
    EmbeddedStore::open(&flag.data)?.compact().await?;
    println!("all that was deleted is off the disk");
    Ok(())
}
