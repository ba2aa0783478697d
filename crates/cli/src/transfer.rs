//! `turnkeep export` and `turnkeep import`.

use crate::progress;
use crate::store::StoreFlags;
use anyhow::{Context, Result, ensure};
use clap::Args;
use std::fs::File;
use std::io::{BufReader, BufWriter};
use std::path::{Path, PathBuf};
use turnkeep::{Host, Store, SystemHost};
use turnkeep_log::NodeId;
use turnkeep_store::transfer::{ExportReader, ExportWriter, Importer, Scan, WholeSession};

#[derive(Args)]
pub struct Flags {
    /// The export file
    file: PathBuf,
    #[command(flatten)]
    store: StoreFlags,
}

pub async fn export(Flags { file, store }: Flags) -> Result<()> {
    let store = store.open_existing().await?;
    let running = store.leases().await?.iter().filter(|lease| lease.lapsed_for.is_none()).count();
    // A run that went on in both stores would have its effects twice.
    ensure!(running == 0, "{running} nodes are running on this store; stop them first");
    ensure!(!file.exists(), "{} exists already", file.display());
    // It gets its name only when it is whole.
    let folder = file.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let unfinished = tempfile::NamedTempFile::new_in(folder)
        .with_context(|| format!("cannot write {}", file.display()))?;
    let (mut writer, mut scan) =
        (ExportWriter::new(BufWriter::new(unfinished.as_file()))?, Scan::default());
    let bar = progress::bar(None, "sessions");
    while let Some(row) = scan.next(&*store).await? {
        let name = row.name.clone();
        writer.write(
            WholeSession::read(&*store, row)
                .await
                .with_context(|| format!("cannot read {name}"))?,
        )?;
        bar.inc(1);
    }
    writer.finish()?.into_inner().map_err(|error| error.into_error())?.sync_all()?;
    unfinished.persist_noclobber(&file)?;
    bar.finish_and_clear();
    println!("{} sessions written to {}", bar.position(), file.display());
    Ok(())
}

pub fn read_export(file: &Path) -> Result<ExportReader<BufReader<File>>> {
    let opened = File::open(file).with_context(|| format!("cannot read {}", file.display()))?;
    Ok(ExportReader::new(BufReader::new(opened))?)
}

pub async fn importer(store: &dyn Store) -> Result<Importer<'_>> {
    Ok(Importer::new(store, NodeId(SystemHost::current().random())).await?)
}

pub async fn import(Flags { file, store }: Flags) -> Result<()> {
    // Once through first, so that a damaged file changes nothing.
    let count = read_export(&file)?.try_fold(0, |count, session| session.map(|_| count + 1))?;
    let store = store.open(Default::default()).await?;
    let (mut importer, bar) = (importer(&*store).await?, progress::bar(Some(count), "sessions"));
    for session in bar.wrap_iter(read_export(&file)?) {
        importer.add(session?).await?;
    }
    let done = importer.finish().await?;
    store.close().await?;
    bar.finish_and_clear();
    println!("{} sessions added; {} were there already", done.added, done.present);
    ensure!(
        done.clashes.is_empty(),
        "other sessions have these names, so they were left out:\n{}",
        done.clashes.join("\n")
    );
    Ok(())
}
