//! How long text waits, on an idle node and on a busy one. The clock is paused, so work takes no time.

use crate::agent;
use futures_util::StreamExt;
use futures_util::future::{BoxFuture, join_all};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;
use tokio::time::{Instant, sleep_until};
use turnkeep::*;
use turnkeep_tests::session;

const TOKENS: u64 = 30;
const GAP_MILLIS: u64 = 20;

struct PausedHost(Instant, AtomicU64);

impl Clock for PausedHost {
    fn now(&self) -> Time {
        Time::from_millis(1_800_000_000_000) + self.0.elapsed()
    }
}

impl Host for PausedHost {
    fn random(&self) -> u64 {
        self.1.fetch_add(1, Relaxed).wrapping_mul(0x9e37_79b9_7f4a_7c15)
    }

    fn spawn(&self, task: BoxFuture<'static, ()>) {
        tokio::spawn(task);
    }
}

/// Runs turns that all begin within one gap. For each event of text, it returns the millisecond at
/// which it came, and how many its first token had waited.
async fn deliveries(turns: u64) -> Vec<(u64, u64)> {
    let host = Arc::new(PausedHost(Instant::now(), 1.into()));
    let start = Instant::now() + Duration::from_secs(1);
    let due = |turn: u64, token: u64| token * GAP_MILLIS + turn % GAP_MILLIS;
    let agent = agent!(|turn| {
        let number = turn.message().parse()?;
        for token in 0..TOKENS {
            sleep_until(start + Duration::from_millis(due(number, token))).await;
            turn.text("x").await?;
        }
        std::future::pending().await
    });
    let engine =
        Engine::builder(EmbeddedStore::in_memory(), agent).host(host).start().await.unwrap();
    let read = |turn: u64| {
        let engine = engine.clone();
        tokio::spawn(async move {
            let request = ChatRequest::message(session(turn), turn.to_string());
            let mut stream = engine.chat(&Caller::local(), request).await.unwrap();
            let (mut deliveries, mut received) = (Vec::new(), 0);
            while received < TOKENS {
                if let Some(Payload::TextChunk(text)) = stream.next().await.unwrap().event {
                    let now = start.elapsed().as_millis() as u64;
                    deliveries.push((now, now - due(turn, received)));
                    received += text.len() as u64;
                }
            }
            deliveries
        })
    };
    join_all((0..turns).map(read)).await.into_iter().flat_map(Result::unwrap).collect()
}

#[tokio::test(start_paused = true)]
async fn an_idle_node_sends_each_token_at_once() {
    let waits = Vec::from_iter(deliveries(1).await.into_iter().map(|(_, wait)| wait));
    assert_eq!(waits, [0; TOKENS as usize]);
}

#[tokio::test(start_paused = true)]
async fn a_busy_node_sends_three_tokens_together_soon_after_the_third_and_not_in_waves() {
    const TURNS: u64 = 1800;
    let all = deliveries(TURNS).await;
    assert!(all.iter().all(|(_, wait)| *wait <= 47));

    let mut in_each_gap = BTreeMap::new();
    for (time, wait) in all.into_iter().filter(|(time, _)| (100..500).contains(time)) {
        assert!((40..=41).contains(&wait), "a token waited {wait} ms");
        *in_each_gap.entry(time / GAP_MILLIS).or_insert(0) += 1;
    }
    let is_even = |count: &u64| count.abs_diff(TURNS / 3) < TURNS / 20;
    assert!(in_each_gap.len() == 20 && in_each_gap.values().all(is_even), "{in_each_gap:?}");
}
