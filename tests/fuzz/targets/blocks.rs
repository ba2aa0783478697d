//! Whatever unpacks can be packed again and folded.
#![no_main]

use turnkeep_log::{Record, SessionId, TurnId, repack, unpack};
use turnkeep_snapshot::{PastTurn, Timeline};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(records) = unpack(bytes) else { return };
    assert_eq!(repack(bytes).unwrap().0.entries, records.iter().map(Record::entries).sum::<u64>());
    let id = TurnId { session: SessionId(1), number: 1 };
    let mut timeline = Timeline::new(id);
    timeline.extend(records.clone());
    timeline.snapshot();
    PastTurn::fold(id, records);
});
