//! Segments keep what was synced, and tell a torn write from damage.
#![allow(clippy::unwrap_used)]

use std::sync::Arc;
use turnkeep_log::segment::*;

const FIRST: &str = "0000000000000001.seg";

fn recover(disk: &MemoryDisk) -> Result<(Appender, Vec<Vec<u8>>), SegmentError> {
    let mut frames = Vec::new();
    let appender = Segments::new(Arc::new(disk.clone()), 512).recover(1, |frame| {
        frames.push(frame.to_vec());
        Ok::<_, SegmentError>(())
    })?;
    Ok((appender, frames))
}

fn append(appender: &mut Appender, payload: &[u8]) -> std::io::Result<()> {
    appender.append(&mut [&[0; Appender::HEADER], payload].concat())
}

/// Two segments, with the frames `one` and `two` in the first and `three` in the second.
fn written() -> (MemoryDisk, Appender) {
    let disk = MemoryDisk::default();
    let segments = Segments::new(Arc::new(disk.clone()), 512);
    segments.prepare(1).unwrap();
    segments.prepare(2).unwrap();
    let (mut appender, _) = recover(&disk).unwrap();
    append(&mut appender, b"one").unwrap();
    append(&mut appender, b"two").unwrap();
    appender.roll().unwrap();
    append(&mut appender, b"three").unwrap();
    (disk, appender)
}

#[test]
fn a_torn_last_frame_is_dropped_and_writing_goes_on() {
    for pattern in 0..15u32 {
        let (disk, mut appender) = written();
        disk.fail_after(Some(0));
        append(&mut appender, &[7; 110]).unwrap_err();
        let mut piece = 0;
        disk.lose_power(|| {
            piece += 1;
            pattern >> (piece - 1) & 1 == 1
        });
        disk.fail_after(None);
        let (mut appender, frames) = recover(&disk).unwrap();
        assert_eq!(frames, [&b"one"[..], b"two", b"three"]);
        append(&mut appender, b"four").unwrap();
        assert_eq!(recover(&disk).unwrap().1.last().unwrap(), b"four");
    }
}

#[test]
fn a_flipped_bit_before_the_last_frame_is_reported_and_left_alone() {
    let used = 12 + 15 + 15 + 12;
    for offset in 0..used {
        let (disk, _) = written();
        let flipped = disk.read(FIRST).unwrap()[offset] ^ 4;
        disk.open(FIRST).unwrap().write_at(offset, &[flipped]).unwrap();
        let before = disk.read(FIRST).unwrap();
        assert!(matches!(recover(&disk), Err(SegmentError::Damaged { .. })), "byte {offset}");
        assert_eq!(disk.read(FIRST).unwrap(), before);
    }
}

#[test]
fn a_missing_or_shortened_segment_is_reported() {
    let (disk, _) = written();
    disk.remove("0000000000000002.seg").unwrap();
    assert!(recover(&disk).err().unwrap().to_string().contains("missing"));

    let (disk, _) = written();
    let bytes = disk.read(FIRST).unwrap();
    disk.create(FIRST).unwrap().write_at(0, &bytes[..100]).unwrap();
    assert!(recover(&disk).err().unwrap().to_string().contains("cut short"));
}

#[test]
fn a_frame_larger_than_a_segment_is_kept() {
    let (disk, mut appender) = written();
    append(&mut appender, &[9; 5000]).unwrap();
    assert_eq!(recover(&disk).unwrap().1.last().unwrap(), &[9; 5000]);
}
