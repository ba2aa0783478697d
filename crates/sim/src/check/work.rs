//! Finished work is never redone, and a side effect is never silently repeated.

use super::{Verdict, require};
use crate::{Evidence, Fact};
use std::collections::{BTreeMap, BTreeSet};

pub fn check(evidence: &Evidence) -> Verdict {
    let (mut results, mut effects, mut keys, mut labels) =
        (BTreeMap::new(), BTreeSet::new(), BTreeMap::new(), BTreeMap::new());
    for fact in &evidence.facts {
        match fact {
            Fact::StepRan(step) => {
                require!(!results.contains_key(step), "the finished step {step} ran again")
            }
            Fact::StepReturned(step, result) => {
                require!(
                    *results.entry(step).or_insert(result) == result,
                    "the step {step} had two results"
                );
            }
            Fact::EffectRan(effect) => require!(
                effects.insert(effect),
                "the side effect {effect:?} happened {} times. Only code inside `effect` runs at most once",
                evidence.facts.iter().filter(|other| *other == fact).count()
            ),
            Fact::EffectDone(effect) => {
                require!(effects.contains(effect), "the effect {effect} is done and never ran")
            }
            Fact::IdempotentRan(effect, key) => {
                require!(
                    *keys.entry(effect).or_insert(key) == key,
                    "the effect {effect} had two keys"
                );
                require!(
                    *labels.entry(key).or_insert(effect) == effect,
                    "two effects had the key {key}"
                );
            }
            Fact::Approved(card) => {
                require!(evidence.approved.contains(card), "nobody approved the card {card}")
            }
            Fact::Recalled(..) | Fact::Returned(_) => {}
        }
    }
    // A session that is deleted takes its keys with it, so a key is bound within one session's id.
    let mut turns = BTreeMap::new();
    for stream in &evidence.streams {
        if let (Some(key), Some((session, _))) = (&stream.key, stream.turn_id.split_once('-')) {
            let first = *turns.entry((session, key)).or_insert(&stream.turn_id);
            require!(
                *first == stream.turn_id,
                "one request opened turns {first} and {}",
                stream.turn_id
            );
        }
    }
    Ok(())
}
