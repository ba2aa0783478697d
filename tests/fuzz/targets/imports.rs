//! Any bytes in a sound envelope are read as a session, or refused.
#![no_main]

use turnkeep_store::transfer::{ExportReader, ExportWriter};

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    let empty = ExportWriter::new(Vec::new()).unwrap().finish().unwrap();
    let heading = empty.split_inclusive(|byte| *byte == b'\n').next().unwrap();
    let framed = [&(body.len() as u64).to_le_bytes()[..], body, &[0; 8]].concat();
    let file = [heading, &zstd::bulk::compress(&framed, 1).unwrap()].concat();
    assert!(ExportReader::new(&file[..]).unwrap().count() <= 1);
});
