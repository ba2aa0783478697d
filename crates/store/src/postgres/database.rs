//! Pooled connections.
//!
//! Each request is one unnamed statement in a transaction of its own. Nothing is kept in a session,
//! so it all works through PgBouncer in transaction mode.

use super::settings::Settings;
use crate::StoreError;
use deadpool::managed::{Manager, Metrics, Object, Pool, PoolError, RecycleError, RecycleResult};
use std::error::Error;
use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;
use tokio::task::AbortHandle;
use tokio_postgres::error::Severity;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{AsyncMessage, Client, Row};

const PATIENCE: Duration = Duration::from_secs(60);

pub type Parameter<'a> = (&'a (dyn ToSql + Sync), Type);

#[derive(Clone)]
pub struct Database(Pool<Settings>);

pub struct Connection {
    pub client: Client,
    /// The server has warned. That is how it says that it gave up waiting for its standby, while
    /// it reports success.
    warned: Arc<AtomicBool>,
    /// A request on it failed or was dropped, so what it is doing is not known.
    doubtful: bool,
    task: AbortHandle,
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// The server's details are left out, as they may quote a row.
fn unavailable(error: tokio_postgres::Error) -> StoreError {
    StoreError::Unavailable(match (error.as_db_error(), error.source()) {
        (Some(from_server), _) => from_server.message().to_owned(),
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    })
}

impl Settings {
    pub async fn connect(
        &self,
        notified: impl Fn(&str) + Send + 'static,
    ) -> Result<Connection, StoreError> {
        let (client, mut connection) =
            Box::pin(self.config.connect(self.tls.clone())).await.map_err(unavailable)?;
        let warned = Arc::new(AtomicBool::new(false));
        let flag = warned.clone();
        let task = tokio::spawn(async move {
            while let Some(Ok(message)) = poll_fn(|context| connection.poll_message(context)).await
            {
                match message {
                    AsyncMessage::Notification(notification) => notified(notification.payload()),
                    // By its severity, as the text may be in any language.
                    AsyncMessage::Notice(notice)
                        if notice.parsed_severity() == Some(Severity::Warning) =>
                    {
                        tracing::warn!(message = notice.message(), "PostgreSQL warns");
                        flag.store(true, SeqCst);
                    }
                    _ => {}
                }
            }
        });
        Ok(Connection { client, warned, doubtful: false, task: task.abort_handle() })
    }
}

impl Manager for Settings {
    type Type = Connection;
    type Error = StoreError;

    async fn create(&self) -> Result<Connection, StoreError> {
        let connection = self.connect(|_| {}).await?;
        // Warnings at login, as of a collation's version, say nothing of a commit.
        connection.client.batch_execute("").await.map_err(unavailable)?;
        connection.warned.store(false, SeqCst);
        Ok(connection)
    }

    async fn recycle(&self, connection: &mut Connection, _: &Metrics) -> RecycleResult<StoreError> {
        match connection.doubtful || connection.client.is_closed() {
            true => Err(RecycleError::message("it is spent")),
            false => Ok(()),
        }
    }
}

impl Database {
    pub fn new(settings: &Settings, connections: usize) -> Result<Self, StoreError> {
        let pool = Pool::builder(settings.clone()).max_size(connections).build();
        pool.map(Self).map_err(|error| StoreError::Refused(error.to_string()))
    }

    fn in_schema(&self, sql: &str) -> String {
        sql.replace("$schema", &self.0.manager().schema)
    }

    async fn connection(&self) -> Result<Object<Settings>, StoreError> {
        let mut connection = Box::pin(self.0.get()).await.map_err(|error| match error {
            PoolError::Backend(error) => error,
            other => StoreError::Unavailable(other.to_string()),
        })?;
        connection.doubtful = true;
        Ok(connection)
    }

    pub async fn query(
        &self,
        sql: &str,
        parameters: &[Parameter<'_>],
    ) -> Result<Vec<Row>, StoreError> {
        let request = async {
            let mut connection = self.connection().await?;
            let rows = connection
                .client
                .query_typed(&self.in_schema(sql), parameters)
                .await
                .map_err(unavailable)?;
            if connection.warned.load(SeqCst) {
                return Err(StoreError::Unavailable(
                    "PostgreSQL did not wait for its standby".into(),
                ));
            }
            connection.doubtful = false;
            Ok(rows)
        };
        let silent = |_| Err(StoreError::Unavailable("PostgreSQL does not answer".into()));
        tokio::time::timeout(PATIENCE, request).await.unwrap_or_else(silent)
    }

    pub async fn one(&self, sql: &str, parameters: &[Parameter<'_>]) -> Result<Row, StoreError> {
        let row = self.query(sql, parameters).await?.pop();
        row.ok_or_else(|| StoreError::Damaged("a row that must exist is missing".into()))
    }

    /// Runs several statements as one transaction.
    pub async fn script(&self, sql: &str) -> Result<(), StoreError> {
        self.connection()
            .await?
            .client
            .batch_execute(&self.in_schema(sql))
            .await
            .map_err(unavailable)
    }
}
