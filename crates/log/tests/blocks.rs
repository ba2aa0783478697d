//! Blocks lose nothing, however they are cut and joined.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use turnkeep_log::*;

/// Channel, attempt, text and time.
type Delta = (usize, u32, String, u64);

const CHANNELS: [Channel<'static>; 4] =
    [Channel::Text, Channel::Thought, Channel::Artifact("a"), Channel::Artifact("b")];

fn deltas() -> impl Strategy<Value = Vec<Delta>> {
    // Mostly one channel and small gaps, so that runs form; sometimes a clock that jumps either way.
    let channel = prop_oneof![6 => Just(0), 1 => 0..4usize];
    let attempt = prop_oneof![6 => Just(0), 1 => 0..3u32];
    let gap = prop_oneof![12 => 0..30i64, 4 => 0..300i64, 1 => -5_000..0i64, 1 => Just(1 << 33)];
    prop::collection::vec((channel, attempt, "[a-z 한🙂\\x00]{1,6}", gap), 0..60).prop_map(|all| {
        let mut time = 1_700_000_000_000u64;
        let stamp = |(channel, attempt, text, gap)| {
            time = time.saturating_add_signed(gap);
            (channel, attempt, text, time)
        };
        all.into_iter().map(stamp).collect()
    })
}

fn pack(deltas: &[Delta]) -> Block {
    pack_with(&mut Packer::default(), deltas)
}

fn pack_with(packer: &mut Packer, deltas: &[Delta]) -> Block {
    for (channel, attempt, text, time) in deltas {
        let origin = Origin { attempt: *attempt, ..Origin::default() };
        packer.push_delta(CHANNELS[*channel], &origin, text, Time::from_millis(*time));
    }
    packer.take()
}

fn spread(records: &[Record]) -> Vec<Delta> {
    let mut all = Vec::new();
    for record in records {
        let Some(Entry::Deltas(run)) = &record.entry else { panic!("not deltas: {record:?}") };
        let channel = CHANNELS.iter().position(|known| *known == run.channel()).expect("a channel");
        for (text, time) in run.iter(record.time()) {
            all.push((channel, run.origin().attempt, text.to_owned(), time.millis()));
        }
    }
    all
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn blocks_round_trip_with_their_timing(deltas in deltas()) {
        let block = pack(&deltas);
        prop_assert_eq!(block.entries, deltas.len() as u64);
        prop_assert_eq!(spread(&unpack(&block.bytes).unwrap()), deltas);
    }

    #[test]
    fn a_packer_that_is_used_again_packs_like_a_new_one(deltas in deltas(), size in 1..12usize) {
        let mut packer = Packer::default();
        for few in deltas.chunks(size) {
            prop_assert_eq!(pack_with(&mut packer, few), pack(few));
            prop_assert!(packer.is_empty());
        }
    }

    #[test]
    fn small_blocks_repack_to_the_one_large_block(deltas in deltas(), size in 1..9usize) {
        let joined: Vec<u8> = deltas.chunks(size).flat_map(|few| pack(few).bytes).collect();
        prop_assert_eq!(repack(&joined).unwrap().0, pack(&deltas));
    }

    #[test]
    fn overlapping_chunks_read_once_from_any_position(
        deltas in deltas(), cut in 0..60usize, overlap in 0..9usize, from in 0..60usize,
    ) {
        let (cut, from) = (cut.min(deltas.len()), from.min(deltas.len()));
        let second = cut.saturating_sub(overlap);
        let chunks = vec![
            Chunk { start: Position(0), block: pack(&deltas[..cut]) },
            Chunk { start: Position(second as u64), block: pack(&deltas[second..]) },
        ];
        let records = TurnLog { turn: 1, chunks }.records(Position(from as u64)).unwrap();
        prop_assert_eq!(spread(&records), &deltas[from..]);
    }
}

#[test]
fn a_huge_delta_is_split_between_characters() {
    let text = "한".repeat(MAX_RUN_BYTES);
    let pieces = spread(&unpack(&pack(&[(0, 0, text.clone(), 5)]).bytes).unwrap());
    assert!(pieces.iter().all(|piece| piece.2.len() <= MAX_RUN_BYTES));
    assert_eq!(pieces.into_iter().map(|piece| piece.2).collect::<String>(), text);
}

#[test]
fn a_gap_between_chunks_is_an_error() {
    let chunks = vec![Chunk { start: Position(2), block: pack(&[(0, 0, "x".into(), 5)]) }];
    let read = TurnLog { turn: 1, chunks }.records(Position(0));
    assert!(matches!(read, Err(LogError::Gap(0, 2))));
}

#[test]
fn the_seams_of_a_long_run_lie_between_its_columns() {
    let mut packer = Packer::default();
    for index in 0..200 {
        packer.push_delta(
            Channel::Thought,
            &Origin::default(),
            "aaa",
            Time::from_millis(index * 7),
        );
    }
    let (block, seams) = repack(&packer.take().bytes).unwrap();
    let [text, lengths] = seams[..] else { panic!("{seams:?}") };
    assert!(block.bytes[..text].ends_with(&[b'a'; 600]));
    assert!(block.bytes[..lengths].ends_with(&[3; 200]));
}
