//! Sending a model's text on as text, artifacts and options.

use super::fences::{Fences, Piece};
use super::options;
use turnkeep::{AgentError, ArtifactWriter, Out};

pub struct Speaker<'a> {
    out: &'a Out,
    fences: Fences,
    pieces: Vec<Piece>,
    artifact: Option<Box<ArtifactWriter<'a>>>,
    shown: usize,
}

impl<'a> Speaker<'a> {
    pub fn new(out: &'a Out) -> Self {
        Self { out, fences: Fences::default(), pieces: Vec::new(), artifact: None, shown: 0 }
    }

    pub async fn say(&mut self, delta: &str) -> Result<(), AgentError> {
        self.fences.push(delta, &mut self.pieces);
        self.send().await
    }

    /// Returns how many bytes were sent as text.
    pub async fn finish(mut self) -> Result<usize, AgentError> {
        std::mem::take(&mut self.fences).finish(&mut self.pieces);
        self.send().await?;
        Ok(self.shown)
    }

    async fn send(&mut self) -> Result<(), AgentError> {
        for piece in std::mem::take(&mut self.pieces) {
            match piece {
                Piece::Text(text) => {
                    self.shown += text.len();
                    self.out.text(text).await?;
                }
                // Boxed, so that the rare cases do not add to the size of every live turn.
                other => Box::pin(self.send_block(other)).await?,
            }
        }
        Ok(())
    }

    async fn send_block(&mut self, piece: Piece) -> Result<(), AgentError> {
        match (piece, self.artifact.take()) {
            (Piece::ArtifactStart(name), _) => {
                let name = Some(name.trim_matches(['"', '\'']))
                    .filter(|it| !it.is_empty())
                    .unwrap_or("document.md");
                let mime_type = mime_guess::from_path(name).first_raw().unwrap_or("text/plain");
                self.artifact = Some(Box::new(self.out.artifact(name, mime_type).await?));
            }
            (Piece::ArtifactText(text), Some(artifact)) => {
                self.artifact.insert(artifact).write(text).await?
            }
            (Piece::ArtifactEnd, Some(artifact)) => artifact.finish().await?,
            (Piece::Options(block), _) if !block.trim().is_empty() => {
                self.out.options(options::parse(&block)).await?
            }
            _ => {}
        }
        Ok(())
    }
}
