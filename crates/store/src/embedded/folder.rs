//! The data folder: its lock, its format version and its layout.

use super::fjall_tables::FjallTables;
use super::format::VERSION;
use crate::StoreError;
use std::fs::{self, DirBuilder, File, TryLockError};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use turnkeep_log::segment::{Disk, Folder, Segments};

/// Written last when a store is made, so a folder without it has never taken a commit.
pub const FORMAT: &str = "FORMAT";
const FORMAT_PREFIX: &str = "turnkeep embedded store, format ";
/// Written first, so that a store whose making was cut short is told from one that lost `FORMAT`.
const UNFINISHED: &str = "FORMAT.new";
pub const SEGMENTS: &str = "segments";
pub const TABLES: &str = "tables";

pub struct DataFolder {
    path: PathBuf,
    is_new: bool,
    _lock: File,
}

fn refused(path: &Path, why: impl std::fmt::Display) -> StoreError {
    StoreError::Refused(format!("cannot use the data folder {}: {why}", path.display()))
}

pub fn require(path: &Path) -> Result<(), StoreError> {
    fs::metadata(path.join(FORMAT))
        .map(drop)
        .map_err(|error| refused(path, format!("it holds no store ({error})")))
}

pub fn make_private(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

impl DataFolder {
    pub fn open(path: &Path) -> Result<Self, StoreError> {
        make_private(path).map_err(|error| refused(path, error))?;
        let mut folder = Self::lock(path)?;
        match fs::exists(path.join(FORMAT)).map_err(|error| refused(path, error))? {
            true => folder.check()?,
            false => folder.begin()?,
        }
        Ok(folder)
    }

    pub fn lock(path: &Path) -> Result<Self, StoreError> {
        let lock = File::open(path).map_err(|error| refused(path, error))?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => refused(path, "it is locked by another Turnkeep process"),
            TryLockError::Error(error) => refused(path, error),
        })?;
        Ok(Self { path: path.to_owned(), is_new: false, _lock: lock })
    }

    pub fn check(&self) -> Result<(), StoreError> {
        let text = fs::read(self.path.join(FORMAT)).map_err(|error| refused(&self.path, error))?;
        let text = String::from_utf8_lossy(&text);
        match text.trim().strip_prefix(FORMAT_PREFIX).and_then(|number| number.parse().ok()) {
            Some(VERSION) => {}
            Some(newer) if newer > VERSION => {
                let why = format!(
                    "a newer Turnkeep wrote it in format {newer}, and this one reads up to {VERSION}"
                );
                return Err(refused(&self.path, why));
            }
            _ => return Err(StoreError::Damaged(format!("its {FORMAT} file is unreadable"))),
        }
        match [SEGMENTS, TABLES].into_iter().find(|part| !self.path.join(part).is_dir()) {
            Some(part) => Err(StoreError::Damaged(format!("its {part} folder is missing"))),
            None => Ok(()),
        }
    }

    fn begin(&mut self) -> Result<(), StoreError> {
        let parts = [SEGMENTS, TABLES].map(|part| self.path.join(part));
        if !self.path.join(UNFINISHED).exists() && parts.iter().any(|part| part.exists()) {
            let why = format!("it has a {SEGMENTS} or {TABLES} folder but no {FORMAT} file");
            return Err(refused(&self.path, why));
        }
        self.is_new = true;
        let make = || {
            let folder = Folder(self.path.clone());
            let mut marker = folder.create(UNFINISHED)?;
            marker.write_at(0, format!("{FORMAT_PREFIX}{VERSION}\n").as_bytes())?;
            marker.sync()?;
            folder.sync()?;
            parts.iter().filter(|part| part.exists()).try_for_each(fs::remove_dir_all)?;
            parts.iter().try_for_each(|part| make_private(part))
        };
        make().map_err(|error| refused(&self.path, error))
    }

    pub fn mark_complete(&self) -> Result<(), StoreError> {
        let folder = Folder(self.path.clone());
        let finish = || {
            folder.sync()?;
            folder.rename(UNFINISHED, FORMAT)?;
            folder.sync()?;
            Folder(self.path.join("..")).sync().or(Ok(()))
        };
        if self.is_new {
            finish().map_err(|error: io::Error| refused(&self.path, error))
        } else {
            Ok(())
        }
    }

    pub fn tables(&self) -> Result<FjallTables, StoreError> {
        FjallTables::open(&self.path.join(TABLES)).map_err(|error| match error {
            StoreError::Unavailable(why) => refused(&self.path, why),
            error => error,
        })
    }

    pub fn segments(&self, size: usize) -> Segments {
        Segments::new(Arc::new(Folder(self.path.join(SEGMENTS))), size)
    }
}
