//! Telling the other nodes, with `NOTIFY`, which sessions have changed.
//!
//! Hints are sent after their commit and apart from it, since a transaction that notifies takes a
//! lock which would put all nodes' commits in one line.

use super::database::Database;
use super::settings::Settings;
use parking_lot::Mutex;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::Notify;
use tokio::time::sleep;
use tokio_postgres::types::Type;
use turnkeep_log::SessionId;

/// A payload may have 8,000 bytes.
const SESSIONS_PER_PAYLOAD: usize = 230;
/// Past this, hints are dropped, and the nodes poll.
const MAX_WAITING: usize = 20_000;
const REST: Duration = Duration::from_millis(3);

/// Sessions that wait to be announced, or to be looked at.
#[derive(Default)]
pub struct Mailbox {
    sessions: Mutex<BTreeSet<SessionId>>,
    filled: Notify,
}

impl Mailbox {
    pub fn put(&self, sessions: impl Iterator<Item = SessionId>) {
        let mut waiting = self.sessions.lock();
        let room = MAX_WAITING.saturating_sub(waiting.len());
        waiting.extend(sessions.take(room));
        self.filled.notify_one();
    }

    pub async fn take(&self) -> Vec<SessionId> {
        self.filled.notified().await;
        std::mem::take(&mut *self.sessions.lock()).into_iter().collect()
    }
}

/// A payload is its sender's name and then session ids, with spaces between.
pub async fn keep_sending(database: Database, outbox: Arc<Mailbox>, sender: String) {
    const SEND: &str = "SELECT set_config('synchronous_commit', 'off', true), pg_notify('$schema', p) FROM unnest($1) p";
    loop {
        let payload =
            |some: &[SessionId]| some.iter().fold(sender.clone(), |all, id| format!("{all} {id}"));
        let payloads =
            Vec::from_iter(outbox.take().await.chunks(SESSIONS_PER_PAYLOAD).map(payload));
        _ = database.query(SEND, &[(&payloads, Type::TEXT_ARRAY)]).await;
        sleep(REST).await;
    }
}

/// Behind PgBouncer in transaction mode this hears nothing, and nothing depends on it.
pub async fn keep_listening(settings: Settings, inbox: Arc<Mailbox>, own_name: String) {
    loop {
        let (inbox, own_name) = (inbox.clone(), own_name.clone());
        let deliver = move |payload: &str| {
            let mut words = payload.split(' ');
            if words.next() != Some(&own_name) {
                inbox.put(words.filter_map(|id| u128::from_str_radix(id, 16).ok().map(SessionId)));
            }
        };
        if let Ok(connection) = settings.connect(deliver).await
            && connection.client.batch_execute(&format!("LISTEN {}", settings.schema)).await.is_ok()
        {
            while !connection.client.is_closed() {
                sleep(Duration::from_millis(500)).await;
            }
        }
        sleep(Duration::from_millis(500)).await;
    }
}
