//! Making and migrating the schema.

use super::database::Database;
use crate::StoreError;

/// The one at index `n` takes the schema from format `n` to the next.
const MIGRATIONS: [&str; 1] = [include_str!("schema-1.sql")];
const OLDEST_SERVER: i32 = 140_000;

fn refused(why: impl std::fmt::Display) -> StoreError {
    StoreError::Refused(format!("cannot use PostgreSQL: {why}"))
}

/// What to do about a schema that is absent or old.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Schema {
    BringUpToDate,
    Require,
}

impl Schema {
    /// Nodes may do this at the same time.
    pub async fn prepare(self, database: &Database) -> Result<(), StoreError> {
        check_server(database).await?;
        match (self, version(database).await?) {
            (Self::Require, 0) => Err(refused("the database holds no store in that schema")),
            (Self::Require, old) if old < MIGRATIONS.len() => {
                Err(refused(format!("its store has format {old}; serving from it migrates it")))
            }
            _ => migrate(database).await,
        }
    }
}

async fn check_server(database: &Database) -> Result<(), StoreError> {
    let settings = "SELECT current_setting('server_version_num')::int, current_setting('fsync')::bool, \
                    current_setting('synchronous_commit'), pg_is_in_recovery()";
    let settings = database.one(settings, &[]).await.map_err(|error| match error {
        StoreError::Unavailable(why) => refused(why),
        error => error,
    })?;
    match (settings.get(0), settings.get(1), settings.get(3)) {
        (..OLDEST_SERVER, _, _) => return Err(refused("it must be version 14 or later")),
        (_, false, _) => {
            return Err(refused("it runs with fsync=off, so it can lose what it has acknowledged"));
        }
        (_, _, true) => {
            return Err(refused("it is a standby; give the primary, or list both hosts"));
        }
        _ => {}
    }
    let weak: &str = settings.get(2);
    if !["on", "remote_apply"].contains(&weak) {
        tracing::warn!(
            "PostgreSQL has synchronous_commit={weak}; Turnkeep turns it on for its own commits"
        );
    }
    Ok(())
}

async fn migrate(database: &Database) -> Result<(), StoreError> {
    loop {
        let version = version(database).await?;
        let Some(migration) = MIGRATIONS.get(version) else {
            let known = MIGRATIONS.len();
            let newer = format!(
                "a newer Turnkeep wrote it in format {version}, and this one reads up to {known}"
            );
            return if version == known { Ok(()) } else { Err(refused(newer)) };
        };
        // One message is one transaction. Of nodes that race, the first wins and the others fail on
        // what it has made, and then find the work done.
        let script = format!(
            "SELECT pg_advisory_xact_lock(hashtext('turnkeep $schema'));
             DO $$ BEGIN
                 IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = '$schema') THEN CREATE SCHEMA $schema; END IF;
             END $$;
             {migration}
             SELECT $schema.insist();
             UPDATE $schema.format SET version = {version} + 1;"
        );
        if let Err(error) = database.script(&script).await
            && self::version(database).await? == version
        {
            return Err(refused(format!("its schema cannot be set up: {error}")));
        }
    }
}

async fn version(database: &Database) -> Result<usize, StoreError> {
    let exists = "SELECT EXISTS (SELECT FROM pg_tables WHERE schemaname = '$schema' AND tablename = 'format')";
    if !database.one(exists, &[]).await?.get::<_, bool>(0) {
        return Ok(0);
    }
    let version =
        database.one("SELECT version::int FROM $schema.format", &[]).await?.get::<_, i32>(0);
    Ok(version as usize)
}
