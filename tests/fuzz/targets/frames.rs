//! A segment of real frames, overwritten in places, yields only frames that were written.
#![no_main]

#[allow(dead_code)]
#[path = "../../../crates/log/src/segment/frame.rs"]
mod frame;

/// Where to write which byte.
type Changes = Vec<(u16, u8)>;

libfuzzer_sys::fuzz_target!(|input: (Vec<Vec<u8>>, Changes, Vec<u8>)| {
    let (payloads, changes, tail) = input;
    let mut file = frame::preamble(1, 0);
    for payload in &payloads {
        let offset = file.len();
        file.extend([&[0; frame::HEADER][..], payload].concat());
        frame::stamp(&mut file[offset..], 1, offset).unwrap();
    }
    file.extend(tail);
    for (at, byte) in changes {
        file.get_mut(at as usize).into_iter().for_each(|it| *it = byte);
    }
    if let Ok(scan) = turnkeep_log::segment::scan(&file, 1) {
        assert!(scan.torn.end <= file.len());
        assert!(scan.frames.iter().zip(&payloads).all(|(read, written)| read == written));
    }
});
