//! Copying a store while its server runs, with no help from that server.
//!
//! The copy is what a crash at one moment would have left. Table files never change once they are in
//! use, and an open file outlives its removal, so it is enough to open them all while the set stands
//! still, and to read the segments after that.

use super::folder::{self, FORMAT, SEGMENTS, TABLES, make_private};
use super::{EmbeddedStore, Survey};
use crate::StoreError;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;
use turnkeep_log::segment::scan;

const TRIES: usize = 50;

impl EmbeddedStore {
    /// Copies the store in `from`, which may be in use, to the new folder `to`. The copy holds every
    /// commit that was answered before this began. A sound copy is the only kind that it leaves.
    pub fn back_up(from: &Path, to: &Path) -> Result<(), StoreError> {
        folder::require(from)?;
        if to.exists() {
            return Err(StoreError::Refused(format!("{} exists already", to.display())));
        }
        let mut why = String::new();
        for _ in 0..TRIES {
            let copied = copy(from, to).map_err(|error| StoreError::Unavailable(error.to_string()));
            match copied
                .and_then(|()| Survey::of(to))
                .map(|survey| survey.problems.into_iter().next())
            {
                Ok(None) => return Ok(()),
                Ok(Some(problem)) => why = problem,
                Err(error) => why = error.to_string(),
            }
            _ = fs::remove_dir_all(to);
            std::thread::sleep(Duration::from_millis(20));
        }
        Err(StoreError::Refused(format!("no sound copy could be taken: {why}")))
    }
}

/// Each file and folder under `folder`, with its identity.
fn list(folder: &Path, all: &mut BTreeMap<PathBuf, (u64, bool)>) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let (path, metadata) = entry.and_then(|entry| Ok((entry.path(), entry.metadata()?)))?;
        if metadata.is_dir() {
            list(&path, all)?;
        }
        all.insert(path, (metadata.ino(), metadata.is_dir()));
    }
    Ok(())
}

fn copy(from: &Path, to: &Path) -> io::Result<()> {
    let listing = || {
        let mut all = BTreeMap::new();
        [TABLES, SEGMENTS]
            .iter()
            .try_for_each(|part| list(&from.join(part), &mut all))
            .map(|()| all)
    };
    let before = listing()?;
    let files = before
        .iter()
        .filter(|(_, (_, is_folder))| !is_folder)
        .map(|(path, _)| Ok((path, File::open(path)?)));
    let files = files.collect::<io::Result<Vec<_>>>()?;
    if listing()? != before {
        return Err(io::Error::other("the files keep changing"));
    }
    let target = |path: &Path| to.join(path.strip_prefix(from).unwrap_or(path));
    let (segments, tables): (Vec<_>, Vec<_>) =
        files.into_iter().partition(|(path, _)| path.starts_with(from.join(SEGMENTS)));

    // Only up to the first segment that is still open: a later one may have filled since.
    let mut contents = Vec::new();
    for (path, mut file) in segments {
        let Some(number) = path.file_stem().and_then(|stem| stem.to_str()?.parse().ok()) else {
            continue;
        };
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        let closed = scan(&bytes, number).map_err(io::Error::other)?.closed;
        contents.push((target(path), bytes));
        if !closed {
            break;
        }
    }
    let folders =
        before.iter().filter(|(_, (_, is_folder))| *is_folder).map(|(path, _)| target(path));
    let folders =
        Vec::from_iter(folders.chain([to.join(SEGMENTS), to.join(TABLES), to.to_owned()]));
    folders.iter().try_for_each(|folder| make_private(folder))?;
    for (path, mut file) in tables {
        let mut copy = File::create(target(path))?;
        io::copy(&mut file, &mut copy)?;
        copy.sync_all()?;
    }
    // This comes last, so that a copy which was cut short is not taken for a store.
    contents.push((to.join(FORMAT), fs::read(from.join(FORMAT))?));
    for (path, bytes) in contents {
        let mut copy = File::create(path)?;
        copy.write_all(&bytes)?;
        copy.sync_all()?;
    }
    folders.iter().try_for_each(|folder| File::open(folder)?.sync_all())
}
