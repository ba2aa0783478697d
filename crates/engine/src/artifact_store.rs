//! Where finished artifacts are published.

use async_trait::async_trait;
use bytes::Bytes;

/// A folder or bucket that gets a copy of each finished artifact.
///
/// The log always holds an artifact's content too, and downloads are served from there. So with no
/// such store, artifacts simply live wherever the sessions do.
#[async_trait]
pub trait ArtifactStore: Send + Sync + 'static {
    /// The URI that clients get for `key`, or `None` to give them the download route.
    fn uri(&self, key: &str) -> Option<String>;

    /// Stores `content` under `key`, which is `<session id>/<artifact id>`.
    async fn put(&self, key: &str, mime_type: &str, content: Bytes) -> std::io::Result<()>;

    /// Removes all that is stored under `<session id>/`.
    async fn remove_session(&self, session_id: &str) -> std::io::Result<()>;
}
