//! Why a request failed.

use std::time::Duration;
use turnkeep_proto::{Code, Status};
use turnkeep_store::StoreError;

/// A refused or failed request. Its message is fit to show to the caller.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    /// The kind of failure.
    pub code: Code,
    /// What failed, and what to do about it.
    pub message: String,
}

impl Error {
    /// An error with this code and message.
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self { code, message: message.into() }
    }

    /// How long to wait before trying again, if that may help.
    pub fn retry_after(&self) -> Option<Duration> {
        matches!(self.code, Code::ResourceExhausted | Code::Unavailable)
            .then_some(Duration::from_secs(1))
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(Code::InvalidArgument, message)
    }
}

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        let code = match error {
            StoreError::Unavailable(_) | StoreError::Stopped(_) => Code::Unavailable,
            StoreError::Damaged(_) => Code::DataLoss,
            StoreError::Refused(_) => Code::FailedPrecondition,
        };
        Self::new(code, error.to_string())
    }
}

impl From<Error> for Status {
    fn from(error: Error) -> Self {
        Self::new(error.code, error.message)
    }
}
