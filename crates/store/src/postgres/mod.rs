//! The PostgreSQL store, which many nodes share.
#![allow(clippy::disallowed_methods, reason = "this store is never simulated")]

mod commit;
mod database;
mod hints;
mod logs;
mod schema;
mod settings;
mod tls;

use crate::{Commit, Driver, LogRange, NodeLease, Outcome, SessionRow, Store, StoreError, Tag};
use async_trait::async_trait;
use bytes::Bytes;
use database::{Database, Parameter};
use hints::Mailbox;
use schema::Schema;
use settings::Settings;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio_postgres::types::Type;
use turnkeep_log::{Epoch, NodeId, SessionId, TurnId, TurnLog};
use uuid::Uuid;

/// Turns that are sealed while this many wait to be packed stay as they are.
const MAX_UNPACKED: usize = 100_000;

/// A store in a PostgreSQL database, in a schema of its own. It uses up to 13 connections.
pub struct PostgresStore {
    reads: Database,
    /// For one commit and one renewal, so that neither ever waits behind reads.
    writes: Database,
    outbox: Arc<Mailbox>,
    inbox: Arc<Mailbox>,
    /// No other node held a lease at the last look, so there is nobody to send hints to.
    alone: AtomicBool,
    sealed: mpsc::Sender<TurnId>,
    _tasks: JoinSet<()>,
}

impl PostgresStore {
    /// Connects to a `postgres://` URL, and makes or migrates the schema.
    ///
    /// It takes libpq's usual options, and `schema=NAME` in place of `turnkeep`.
    pub async fn connect(url: &str) -> Result<Self, StoreError> {
        Self::open(url, Schema::BringUpToDate).await
    }

    /// [`connect`](Self::connect), for a tool that only reads: a database with no store in it, or
    /// with one of an older format, is refused and left as it is.
    pub async fn connect_existing(url: &str) -> Result<Self, StoreError> {
        Self::open(url, Schema::Require).await
    }

    async fn open(url: &str, schema: Schema) -> Result<Self, StoreError> {
        let settings = Settings::parse(url)?;
        let (reads, writes, chores) = (
            Database::new(&settings, 8)?,
            Database::new(&settings, 2)?,
            Database::new(&settings, 2)?,
        );
        schema.prepare(&writes).await?;
        let (outbox, inbox, name) =
            (Arc::<Mailbox>::default(), Arc::<Mailbox>::default(), Uuid::new_v4().to_string());
        let (sealed, unpacked) = mpsc::channel(MAX_UNPACKED);
        let mut tasks = JoinSet::new();
        tasks.spawn(hints::keep_sending(chores.clone(), outbox.clone(), name.clone()));
        tasks.spawn(hints::keep_listening(settings, inbox.clone(), name));
        tasks.spawn(logs::keep_packing(chores, unpacked));
        Ok(Self {
            reads,
            writes,
            outbox,
            inbox,
            alone: AtomicBool::new(false),
            sealed,
            _tasks: tasks,
        })
    }

    /// `source` names the sessions `s`.
    async fn sessions(
        &self,
        source: &str,
        parameters: &[Parameter<'_>],
    ) -> Result<Vec<SessionRow>, StoreError> {
        let columns = "s.id, s.name, s.epoch, s.revision, s.turn, s.live, s.node, s.tags, s.body, (SELECT $schema.vouch())";
        let rows = self.reads.query(&format!("SELECT {columns} FROM {source}"), parameters).await?;
        let session = |row: tokio_postgres::Row| SessionRow {
            id: SessionId(row.get::<_, Uuid>(0).as_u128()),
            name: row.get(1),
            epoch: Epoch(row.get::<_, i64>(2) as u64),
            revision: row.get::<_, i64>(3) as u64,
            turn: row.get::<_, i64>(4) as u32,
            driver: match (row.get(5), row.get::<_, Option<i64>>(6)) {
                (false, _) => Driver::Idle,
                (true, None) => Driver::Parked,
                (true, Some(node)) => Driver::Node(NodeId(node as u64)),
            },
            tags: row.get::<_, Vec<i64>>(7).into_iter().map(|tag| Tag(tag as u64)).collect(),
            body: Bytes::copy_from_slice(row.get(8)),
        };
        Ok(rows.into_iter().map(session).collect())
    }

    /// Runs `sql` with the node as `$1` and the seconds as `$2`. Says whether it returned a row.
    async fn lease(&self, sql: &str, node: NodeId, span: Duration) -> Result<bool, StoreError> {
        let parameters =
            [(&(node.0 as i64) as _, Type::INT8), (&span.as_secs_f64() as _, Type::FLOAT8)];
        Ok(!self.writes.query(sql, &parameters).await?.is_empty())
    }
}

#[async_trait]
impl Store for PostgresStore {
    async fn commit(&self, commit: Arc<Commit>) -> Result<Vec<Outcome>, StoreError> {
        let outcomes = commit::send(&self.writes, &commit).await?;
        let applied = commit
            .writes
            .iter()
            .zip(&outcomes)
            .filter(|(_, outcome)| **outcome == Outcome::Applied);
        let applied = applied.map(|(write, _)| write);
        for row in
            applied.clone().filter(|write| write.append.is_some()).filter_map(|write| write.row())
        {
            if row.driver == Driver::Idle {
                _ = self.sealed.try_send(TurnId { session: row.id, number: row.turn });
            }
        }
        if !self.alone.load(Relaxed) {
            self.outbox.put(applied.map(|write| write.session));
        }
        Ok(outcomes)
    }

    async fn session(&self, name: &str) -> Result<Option<SessionRow>, StoreError> {
        Ok(self
            .sessions("$schema.sessions s WHERE s.name = $1", &[(&name, Type::TEXT)])
            .await?
            .pop())
    }

    async fn epochs(&self, sessions: &[SessionId]) -> Result<Vec<Option<Epoch>>, StoreError> {
        let sql = "SELECT (SELECT s.epoch FROM $schema.sessions s WHERE s.id = u.id), (SELECT $schema.vouch())
                   FROM unnest($1) WITH ORDINALITY u (id, n) ORDER BY u.n";
        let ids = Vec::from_iter(sessions.iter().map(|id| Uuid::from_u128(id.0)));
        let rows = self.reads.query(sql, &[(&ids, Type::UUID_ARRAY)]).await?;
        Ok(rows
            .iter()
            .map(|row| row.get::<_, Option<i64>>(0).map(|epoch| Epoch(epoch as u64)))
            .collect())
    }

    async fn row(&self, session: SessionId, key: &str) -> Result<Option<Bytes>, StoreError> {
        let sql = "SELECT value, (SELECT $schema.vouch()) FROM $schema.keyed WHERE session = $1 AND key = $2";
        let parameters =
            [(&Uuid::from_u128(session.0) as _, Type::UUID), (&key.as_bytes() as _, Type::BYTEA)];
        Ok(self
            .reads
            .query(sql, &parameters)
            .await?
            .first()
            .map(|row| Bytes::copy_from_slice(row.get(0))))
    }

    async fn rows(&self, session: SessionId) -> Result<Vec<(String, Bytes)>, StoreError> {
        let sql = "SELECT key, value, (SELECT $schema.vouch()) FROM $schema.keyed WHERE session = $1 ORDER BY key";
        let rows = self.reads.query(sql, &[(&Uuid::from_u128(session.0), Type::UUID)]).await?;
        Ok(rows
            .iter()
            .map(|row| {
                (String::from_utf8_lossy(row.get(0)).into(), Bytes::copy_from_slice(row.get(1)))
            })
            .collect())
    }

    async fn read(&self, ranges: &[LogRange]) -> Result<Vec<Vec<TurnLog>>, StoreError> {
        logs::read(&self.reads, ranges).await
    }

    async fn list(
        &self,
        tag: Option<Tag>,
        before: Option<SessionId>,
        limit: usize,
    ) -> Result<Vec<SessionRow>, StoreError> {
        let source = match tag {
            None => "$schema.sessions s WHERE s.id < $2 ORDER BY s.id DESC LIMIT $3",
            Some(_) => {
                "(SELECT session FROM $schema.listings WHERE tag = $1 AND session < $2 ORDER BY session DESC LIMIT $3) l
                 CROSS JOIN LATERAL (SELECT * FROM $schema.sessions WHERE id = l.session LIMIT 1) s ORDER BY s.id DESC"
            }
        };
        let parameters = [
            (&tag.map(|tag| tag.0 as i64) as _, Type::INT8),
            (&before.map_or(Uuid::max(), |id| Uuid::from_u128(id.0)) as _, Type::UUID),
            (&i64::try_from(limit).unwrap_or(i64::MAX) as _, Type::INT8),
        ];
        self.sessions(source, &parameters).await
    }

    async fn stranded(&self) -> Result<Vec<SessionRow>, StoreError> {
        let source = "$schema.sessions s WHERE s.live AND NOT EXISTS
                      (SELECT FROM $schema.leases l WHERE l.node = s.node AND l.until > now())";
        let mut sessions = self.sessions(source, &[]).await?;
        sessions.sort_by_key(|session| session.id);
        Ok(sessions)
    }

    async fn join(&self, node: NodeId, span: Duration) -> Result<(), StoreError> {
        let sql = "WITH forgotten AS (DELETE FROM $schema.leases WHERE node IN (
                       SELECT node FROM $schema.leases WHERE until < now() - interval '7 days' FOR UPDATE SKIP LOCKED)),
                   leased AS (INSERT INTO $schema.leases VALUES ($1, clock_timestamp() + make_interval(secs => $2)) RETURNING node)
                   INSERT INTO $schema.commits SELECT node, 0, '{}' FROM leased RETURNING $schema.insist()";
        self.lease(sql, node, span).await.map(drop)
    }

    async fn renew(&self, node: NodeId, span: Duration) -> Result<bool, StoreError> {
        let sql = "UPDATE $schema.leases SET until = clock_timestamp() + make_interval(secs => $2)
                   WHERE node = $1 AND until > clock_timestamp() RETURNING $schema.insist()";
        self.lease(sql, node, span).await
    }

    async fn leases(&self) -> Result<Vec<NodeLease>, StoreError> {
        let rows = self
            .reads
            .query(
                "SELECT node, extract(epoch FROM now() - until)::float8 FROM $schema.leases",
                &[],
            )
            .await?;
        let lease = |row: &tokio_postgres::Row| NodeLease {
            node: NodeId(row.get::<_, i64>(0) as u64),
            lapsed_for: Duration::try_from_secs_f64(row.get(1)).ok(),
        };
        let leases = Vec::from_iter(rows.iter().map(lease));
        self.alone
            .store(leases.iter().filter(|lease| lease.lapsed_for.is_none()).count() < 2, Relaxed);
        Ok(leases)
    }

    async fn changed(&self) -> Vec<SessionId> {
        self.inbox.take().await
    }
}
