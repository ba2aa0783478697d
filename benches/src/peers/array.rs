//! Tokens as a JSON array of strings: the shape in which a peer carries many and keeps them apart.

use crate::prose::{Checker, PROSE};
use anyhow::Result;
use serde::de::{Deserializer, Error, SeqAccess, Visitor};
use serde::{Deserialize, Serializer};
use std::borrow::Cow;
use std::ops::Range;

pub fn of(turn: usize, tokens: Range<usize>) -> Vec<u8> {
    let mut array = Vec::with_capacity(tokens.len() * 10);
    serde_json::Serializer::new(&mut array)
        .collect_seq(PROSE.of(turn, tokens))
        .expect("strings serialize");
    array
}

/// Checks an array of tokens, with no allocation.
pub fn check(array: &str, checker: &mut Checker) -> Result<()> {
    #[derive(Deserialize)]
    struct Token<'a>(#[serde(borrow)] Cow<'a, str>);
    struct Tokens<'a>(&'a mut Checker);

    impl<'de> Visitor<'de> for Tokens<'_> {
        type Value = ();

        fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
            f.write_str("tokens")
        }

        fn visit_seq<A: SeqAccess<'de>>(self, mut tokens: A) -> Result<(), A::Error> {
            while let Some(Token(token)) = tokens.next_element()? {
                self.0.receive(token.as_bytes()).map_err(A::Error::custom)?;
            }
            Ok(())
        }
    }
    Ok(serde_json::Deserializer::from_str(array).deserialize_seq(Tokens(checker))?)
}
