//! A disk in memory that can lose power.

use super::{Disk, DiskFile};
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

/// A simulated [`Disk`]. Clones share it.
#[derive(Clone, Default)]
pub struct MemoryDisk(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    files: Vec<Contents>,
    names: BTreeMap<String, usize>,
    synced_names: BTreeMap<String, usize>,
    /// How many more syncs succeed, if they are to fail.
    syncs_left: Option<u32>,
}

#[derive(Default)]
struct Contents {
    synced: Vec<u8>,
    unsynced: Vec<(usize, Vec<u8>)>,
}

fn write(file: &mut Vec<u8>, offset: usize, bytes: &[u8]) {
    file.resize(file.len().max(offset + bytes.len()), 0);
    file[offset..][..bytes.len()].copy_from_slice(bytes);
}

impl MemoryDisk {
    /// Lets `syncs` more syncs succeed and fails all later ones. `None` mends the disk.
    pub fn fail_after(&self, syncs: Option<u32>) {
        self.0.lock().syncs_left = syncs;
    }

    /// Cuts the power. `survives` is asked about each small piece of each unsynced write, and about
    /// the folder's unsynced entries. Returns how many pieces were kept and how many lost.
    pub fn lose_power(&self, mut survives: impl FnMut() -> bool) -> (usize, usize) {
        const PIECE: usize = 32;
        let state = &mut *self.0.lock();
        let (mut kept, mut lost) = (0, 0);
        for file in &mut state.files {
            for (offset, bytes) in std::mem::take(&mut file.unsynced) {
                for (index, piece) in bytes.chunks(PIECE).enumerate() {
                    if survives() {
                        write(&mut file.synced, offset + index * PIECE, piece);
                        kept += 1;
                    } else {
                        lost += 1;
                    }
                }
            }
        }
        if !survives() {
            state.names.clone_from(&state.synced_names);
        }
        state.synced_names.clone_from(&state.names);
        (kept, lost)
    }
}

impl State {
    fn find(&self, name: &str) -> io::Result<usize> {
        self.names.get(name).copied().ok_or_else(|| io::ErrorKind::NotFound.into())
    }

    fn spend_sync(&mut self) -> io::Result<()> {
        match &mut self.syncs_left {
            Some(0) => return Err(io::Error::other("simulated sync failure")),
            Some(left) => *left -= 1,
            None => {}
        }
        Ok(())
    }
}

impl Disk for MemoryDisk {
    fn list(&self) -> io::Result<Vec<String>> {
        Ok(self.0.lock().names.keys().cloned().collect())
    }

    fn create(&self, name: &str) -> io::Result<Box<dyn DiskFile>> {
        let mut state = self.0.lock();
        let index = state.files.len();
        state.files.push(Contents::default());
        state.names.insert(name.to_owned(), index);
        Ok(Box::new(Handle { disk: self.clone(), index }))
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn DiskFile>> {
        Ok(Box::new(Handle { disk: self.clone(), index: self.0.lock().find(name)? }))
    }

    fn read(&self, name: &str) -> io::Result<Vec<u8>> {
        let state = self.0.lock();
        let file = &state.files[state.find(name)?];
        let mut bytes = file.synced.clone();
        file.unsynced.iter().for_each(|(offset, piece)| write(&mut bytes, *offset, piece));
        Ok(bytes)
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let mut state = self.0.lock();
        let index = state.find(from)?;
        state.names.remove(from);
        state.names.insert(to.to_owned(), index);
        Ok(())
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.0.lock().names.remove(name).map(drop).ok_or_else(|| io::ErrorKind::NotFound.into())
    }

    fn sync(&self) -> io::Result<()> {
        let state = &mut *self.0.lock();
        state.spend_sync()?;
        state.synced_names.clone_from(&state.names);
        Ok(())
    }
}

struct Handle {
    disk: MemoryDisk,
    index: usize,
}

impl DiskFile for Handle {
    fn write_at(&mut self, offset: usize, bytes: &[u8]) -> io::Result<()> {
        self.disk.0.lock().files[self.index].unsynced.push((offset, bytes.to_vec()));
        Ok(())
    }

    fn sync(&mut self) -> io::Result<()> {
        let mut state = self.disk.0.lock();
        state.spend_sync()?;
        let file = &mut state.files[self.index];
        for (offset, bytes) in std::mem::take(&mut file.unsynced) {
            write(&mut file.synced, offset, &bytes);
        }
        Ok(())
    }
}
