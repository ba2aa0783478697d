//! A delete leaves no published copy of an artifact, whatever it races with.

use crate::protocol::{completed, refused};
use bytes::Bytes;
use parking_lot::Mutex;
use std::sync::Arc;
use tokio::sync::Semaphore;
use turnkeep::*;
use turnkeep_tests::*;

/// A bucket whose calls each wait for a permit.
#[derive(Clone)]
struct SlowBucket {
    keys: Arc<Mutex<Vec<String>>>,
    calls: Arc<Mutex<Vec<&'static str>>>,
    puts: Arc<Semaphore>,
    removals: Arc<Semaphore>,
}

#[async_trait]
impl ArtifactStore for SlowBucket {
    fn uri(&self, _: &str) -> Option<String> {
        None
    }

    async fn put(&self, key: &str, _: &str, _: Bytes) -> std::io::Result<()> {
        self.calls.lock().push("put");
        self.puts.acquire().await.unwrap().forget();
        self.keys.lock().push(key.to_owned());
        Ok(())
    }

    async fn remove_session(&self, session_id: &str) -> std::io::Result<()> {
        self.calls.lock().push("remove");
        self.removals.acquire().await.unwrap().forget();
        self.keys.lock().retain(|key| !key.starts_with(session_id));
        Ok(())
    }
}

async fn start(puts: usize, removals: usize) -> (Engine, SlowBucket) {
    let [puts, removals] = [puts, removals].map(|permits| Arc::new(Semaphore::new(permits)));
    let bucket = SlowBucket { keys: Arc::default(), calls: Arc::default(), puts, removals };
    let builder = Engine::builder(EmbeddedStore::in_memory(), Puppet::default());
    (builder.artifacts(bucket.clone()).start().await.unwrap(), bucket)
}

#[tokio::test]
async fn a_copy_that_lands_after_the_delete_is_taken_back() {
    let ((engine, bucket), me, name) = (start(0, 2).await, Caller::local(), session("s"));
    engine.chat(&me, ChatRequest::message(&name, "artifact a")).await.unwrap();
    eventually("the upload begins", async || *bucket.calls.lock() == ["put"]).await;
    engine.delete_session(&me, &name).await.unwrap();
    bucket.puts.add_permits(1);
    eventually("it is taken back", async || bucket.removals.available_permits() == 0).await;
    assert!(bucket.puts.available_permits() == 0 && bucket.keys.lock().is_empty());
}

#[tokio::test]
async fn no_turn_opens_while_the_copies_are_removed() {
    let ((engine, bucket), me, name) = (start(2, 0).await, Caller::local(), session("s"));
    let write = || engine.chat(&me, ChatRequest::message(&name, "artifact a"));
    completed(&write().await.unwrap().view().await, "");
    let meanwhile = async {
        eventually("the removal begins", async || bucket.calls.lock().contains(&"remove")).await;
        refused(write().await, Code::Aborted, "being deleted");
        bucket.removals.add_permits(1);
    };
    tokio::join!(engine.delete_session(&me, &name), meanwhile).0.unwrap();
    assert!(bucket.keys.lock().is_empty());
}
