//! Packing, folding and encoding, each over 10,000 tokens: `cargo bench -p turnkeep-benchmarks`.

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use turnkeep_log::{Channel, Entry, Origin, Packer, Record, SessionId, Time, TurnId, unpack};
use turnkeep_snapshot::{Timeline, View};

const TOKENS: usize = 10_000;

fn pack() -> Packer {
    let (mut packer, origin) = (Packer::default(), Origin::default());
    packer.push(Record::new(Time::default(), Entry::Opened(Box::default())));
    let tokens = "Call me Ishmael. Some years ago, never mind how long ".split_inclusive(' ');
    for (index, token) in tokens.cycle().take(TOKENS).enumerate() {
        packer.push_delta(Channel::Text, &origin, token, Time::from_millis(index as u64 * 20));
    }
    packer
}

fn codecs(criterion: &mut Criterion) {
    let block = pack().take();
    let fold = || {
        let mut timeline = Timeline::new(TurnId { session: SessionId(1), number: 1 });
        timeline.extend(unpack(&block.bytes).expect("a block"));
        timeline.snapshot().0
    };
    let snapshot = fold();
    let mut group = criterion.benchmark_group("tokens");
    group.throughput(Throughput::Elements(TOKENS as u64));
    group.bench_function("pack", |it| it.iter(|| pack().take()));
    group.bench_function("fold", |it| it.iter(|| View::from_iter(fold().events)));
    group.bench_function("encode", |it| it.iter(|| serde_json::to_vec(&snapshot)));
}

criterion_group!(benches, codecs);
criterion_main!(benches);
