//! Where the deltas split a text changes nothing.
#![no_main]

#[path = "../../../crates/agents/src/model/fences.rs"]
mod fences;

use fences::{Fences, Piece};

fn read<'a>(deltas: impl IntoIterator<Item = &'a str>) -> Vec<Piece> {
    let (mut fences, mut pieces, mut joined) = (Fences::default(), Vec::new(), Vec::new());
    deltas.into_iter().for_each(|delta| fences.push(delta, &mut pieces));
    fences.finish(&mut pieces);
    for piece in pieces {
        match (joined.last_mut(), piece) {
            (Some(Piece::Text(all)), Piece::Text(more))
            | (Some(Piece::ArtifactText(all)), Piece::ArtifactText(more)) => all.push_str(&more),
            (_, piece) => joined.push(piece),
        }
    }
    joined
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    assert_eq!(read(text.split('|')), read([text.replace('|', "").as_str()]));
});
