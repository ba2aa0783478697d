//! The peers: how each is started, written to and read. All sync before they acknowledge.

mod array;
pub mod durable_streams;
pub mod redis;
pub mod restate;

use crate::prose::PROSE;
use crate::schedule::Schedule;
use anyhow::Result;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Peer {
    Redis(redis::Delivery),
    DurableStreams(durable_streams::Content),
}

/// What a producer is to send.
#[derive(Serialize, Deserialize)]
pub struct Orders {
    pub peer: Peer,
    pub port: u16,
    pub schedule: Schedule,
    /// How many of a turn's tokens it collects before it sends them together.
    pub batch: usize,
}

pub async fn produce(orders: Orders) -> Result<()> {
    std::sync::LazyLock::force(&PROSE);
    let end = orders.schedule.end();
    let produced = match orders.peer {
        Peer::Redis(delivery) => redis::produce(orders, delivery).await,
        Peer::DurableStreams(content) => durable_streams::produce(orders, content).await,
    };
    // Later than that, an error is only the server's going away.
    if crate::schedule::now() < end {
        produced?;
    }
    // It stays, so that its CPU time can be read.
    std::future::pending().await
}

/// The driver waits for a port, and a producer has none.
fn say_ready() {
    println!("0");
}
