//! Why a call failed.

use std::time::Duration;
use turnkeep_proto::Code;

/// A failure, sorted by what to do about it.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The server said no.
    #[error("{message}")]
    Refused {
        /// Why.
        code: Code,
        /// In its words.
        message: String,
        /// How long it asks to be left alone.
        retry_after: Option<Duration>,
    },
    /// The server cannot be reached. A submit may have opened its turn all the same.
    #[error("the server cannot be reached: {0}")]
    Unreachable(String),
    /// The URL, or what answers there, is not Turnkeep's.
    #[error("{0}")]
    Invalid(String),
}

impl Error {
    /// The server's code, if it answered.
    pub fn code(&self) -> Option<Code> {
        if let Self::Refused { code, .. } = self { Some(*code) } else { None }
    }

    pub(crate) fn may_pass(&self) -> bool {
        matches!(
            self,
            Self::Unreachable(_)
                | Self::Refused { code: Code::Unavailable | Code::ResourceExhausted, .. }
        )
    }
}

impl From<reqwest::Error> for Error {
    fn from(error: reqwest::Error) -> Self {
        let causes =
            std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
        let root = causes.last().map(ToString::to_string).unwrap_or_default();
        match error.url().map(|url| url.origin().ascii_serialization()) {
            _ if error.is_builder() => Self::Invalid(root),
            Some(origin) => Self::Unreachable(format!("{origin}: {root}")),
            None => Self::Unreachable(root),
        }
    }
}
