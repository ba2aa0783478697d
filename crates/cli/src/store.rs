//! The flags that name a store.

use anyhow::Result;
use clap::Args;
use std::path::PathBuf;
use std::sync::Arc;
use turnkeep::{EmbeddedOptions, EmbeddedStore, PostgresStore, Store};

#[derive(Args)]
pub struct DataFlag {
    /// The folder of the embedded store
    #[arg(long, env = "TURNKEEP_DATA", value_name = "DIR", default_value = "./turnkeep-data")]
    pub data: PathBuf,
}

#[derive(Args)]
pub struct StoreFlags {
    #[command(flatten)]
    pub folder: DataFlag,
    /// Use PostgreSQL instead
    #[arg(
        long,
        env = "TURNKEEP_POSTGRES",
        value_name = "URL",
        hide_env_values = true,
        hide_default_value = true
    )]
    pub postgres: Option<String>,
}

impl StoreFlags {
    /// Opens the store, or makes it.
    pub async fn open(&self, options: EmbeddedOptions) -> Result<Arc<dyn Store>> {
        Ok(match &self.postgres {
            Some(url) => Arc::new(PostgresStore::connect(url).await?),
            None => Arc::new(EmbeddedStore::open_with(&self.folder.data, options)?),
        })
    }

    /// Opens a store that must be there already.
    pub async fn open_existing(&self) -> Result<Arc<dyn Store>> {
        if let Some(url) = &self.postgres {
            return Ok(Arc::new(PostgresStore::connect_existing(url).await?));
        }
        EmbeddedStore::require(&self.folder.data)?;
        self.open(EmbeddedOptions::default()).await
    }
}
