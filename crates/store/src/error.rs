//! What can go wrong, sorted by what the caller should do.

use turnkeep_log::LogError;

/// A store's failure.
#[derive(Clone, Debug, thiserror::Error)]
pub enum StoreError {
    /// Try again. A commit that failed so may have been applied.
    #[error("the store is unavailable: {0}")]
    Unavailable(String),
    /// The store takes no more writes until it is opened again.
    #[error("the store has stopped taking writes: {0}")]
    Stopped(String),
    /// Stored data is not what was written. Nothing has been overwritten.
    #[error("the store is damaged: {0}")]
    Damaged(String),
    /// The store cannot be opened as it is configured.
    #[error("{0}")]
    Refused(String),
}

impl From<LogError> for StoreError {
    fn from(error: LogError) -> Self {
        Self::Damaged(error.to_string())
    }
}

impl From<prost::DecodeError> for StoreError {
    fn from(error: prost::DecodeError) -> Self {
        Self::Damaged(error.to_string())
    }
}
