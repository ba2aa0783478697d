//! Documents that are streamed and then stored.

use super::Out;
use crate::proto::ArtifactChunk;
use crate::proto::artifact_chunk::State;
use crate::{AgentError, Payload};
use std::sync::atomic::Ordering::Relaxed;
use turnkeep_log::{Channel, Origin};

/// A document that is being written. [`finish`](Self::finish) stores it.
#[must_use = "an artifact that is not finished is never stored"]
pub struct ArtifactWriter<'a> {
    out: &'a Out,
    started: ArtifactChunk,
    /// Kept only if there is a store to publish it to.
    content: String,
}

impl Out {
    /// Starts a document. Its content is [written](ArtifactWriter::write) to what this returns.
    pub async fn artifact(
        &self,
        name: &str,
        mime_type: &str,
    ) -> Result<ArtifactWriter<'_>, AgentError> {
        let essence = mime_type.split(';').next().unwrap_or_default().trim();
        if essence.matches('/').count() != 1 || essence.contains(char::is_whitespace) {
            return Err(AgentError::misuse("an artifact's type must look like text/markdown"));
        }
        let (display_name, mime_type) = (name.to_owned(), mime_type.to_owned());
        self.artifact_with(ArtifactChunk { display_name, mime_type, ..Default::default() }).await
    }

    /// Starts a document with the name, type and `targetApp` of `header`.
    pub async fn artifact_with(
        &self,
        header: ArtifactChunk,
    ) -> Result<ArtifactWriter<'_>, AgentError> {
        // Derived from its place in the run, so that a replay comes to the same id.
        let Origin { branch, step, attempt } = &self.origin;
        let place = format!("{branch} {step} {attempt} {}", self.artifacts.fetch_add(1, Relaxed));
        let started = ArtifactChunk {
            artifact_id: format!(
                "{}-a{}",
                self.run.given.began,
                &super::wait::fingerprint(place.as_bytes())[..12]
            ),
            state: State::Started.into(),
            content_delta: String::new(),
            gcs_uri: String::new(),
            ..header
        };
        self.emit(Payload::ArtifactChunk(started.clone())).await?;
        Ok(ArtifactWriter { out: self, started, content: String::new() })
    }
}

impl ArtifactWriter<'_> {
    /// Its id within the session.
    pub fn id(&self) -> &str {
        &self.started.artifact_id
    }

    /// Adds to its content.
    pub async fn write(&mut self, text: impl AsRef<str>) -> Result<(), AgentError> {
        let ticket = self.out.write_delta(Channel::Artifact(self.id()), text.as_ref())?;
        if self.out.run.node.artifacts.is_some() && !self.out.is_replayed() {
            self.content.push_str(text.as_ref());
        }
        self.out.pace(ticket).await
    }

    /// Closes and stores it. Clients see `FINALIZED` with its URI, or `FAILED` if storing fails;
    /// either way the turn goes on, and the content stays in its history.
    pub async fn finish(self) -> Result<(), AgentError> {
        let Self { out, started, content } = self;
        let (run, id) = (&out.run, started.artifact_id.clone());
        let closed = ArtifactChunk {
            artifact_id: id.clone(),
            state: State::Closed.into(),
            ..Default::default()
        };
        out.emit(Payload::ArtifactChunk(closed)).await?;

        let (key, store) =
            (format!("{}/{id}", run.given.began.session), run.node.artifacts.as_ref());
        let stored = match store.filter(|_| !out.is_replayed()) {
            Some(store) => {
                let (node, store, session) =
                    (run.node.clone(), store.clone(), run.given.began.session);
                let (key, mime_type) = (key.clone(), started.mime_type.clone());
                let name = run.writer.name.clone();
                let (reply, stored) = tokio::sync::oneshot::channel();
                // It outlives the run, so that a copy that lands after a delete is taken back.
                run.node.work.spawn(&*run.node.host, async move {
                    _ = reply.send(store.put(&key, &mime_type, content.into()).await);
                    let is_doomed = match node.find(&name).await {
                        Ok(found) => found.is_none_or(|it| it.id != session || it.head.deleting),
                        Err(_) => false,
                    };
                    if is_doomed && let Err(error) = store.remove_session(&session.to_string()).await {
                        tracing::error!(%error, key, "a deleted session's artifact cannot be removed");
                    }
                });
                stored.await.unwrap_or_else(|lost| Err(std::io::Error::other(lost)))
            }
            None => Ok(()),
        };
        let download = || format!("/v1beta/{}/artifacts/{id}:download", run.writer.name);
        let (state, gcs_uri) = match stored {
            Ok(()) => {
                (State::Finalized, store.and_then(|store| store.uri(&key)).unwrap_or_else(download))
            }
            Err(error) => {
                tracing::error!(%error, artifact = id, "an artifact cannot be stored");
                (State::Failed, String::new())
            }
        };
        out.emit(Payload::ArtifactChunk(ArtifactChunk { state: state.into(), gcs_uri, ..started }))
            .await
    }
}
