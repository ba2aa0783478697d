//! The commands that talk to a running server.

pub mod chat;
pub mod inspect;
mod printer;
pub mod sessions;

use anyhow::Result;
use clap::Args;
use std::io::Write;
use std::time::Duration;
use turnkeep_client::Client;

#[derive(Args)]
pub struct Remote {
    /// The server
    #[arg(long, env = "TURNKEEP_URL", default_value = "http://127.0.0.1:7430")]
    url: String,
    /// A bearer token
    #[arg(long, env = "TURNKEEP_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// The app of sessions that are named by their id alone
    #[arg(long, env = "TURNKEEP_APP", default_value = "projects/p/locations/l/apps/a")]
    app: String,
    /// Print JSON, one object a line
    #[arg(long)]
    json: bool,
}

impl Remote {
    /// A client that fails at once. Only a turn that has begun is worth waiting for.
    fn client(&self) -> Result<Client> {
        let client = Client::new(&self.url)?.patience(Duration::ZERO);
        Ok(if let Some(token) = &self.token { client.token(token)? } else { client })
    }

    fn session(&self, id: &str) -> String {
        if id.contains('/') {
            id.to_owned()
        } else {
            format!("{}/assistantSessions/{id}", self.app)
        }
    }
}

/// Characters that a terminal acts on, or that reorder what it shows.
fn is_unsafe(c: char) -> bool {
    c.is_control() && !matches!(c, '\n' | '\t')
        || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Text with those characters spelt out. The spelling is JSON's, so JSON stays JSON.
pub fn harmless(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for piece in text.split_inclusive(is_unsafe) {
        match piece.chars().next_back().filter(|last| is_unsafe(*last)) {
            Some(last) => safe.extend([
                &piece[..piece.len() - last.len_utf8()],
                &format!("\\u{:04x}", last as u32),
            ]),
            None => safe.push_str(piece),
        }
    }
    safe
}

/// All that these commands write to standard output goes through here.
fn print(text: impl AsRef<str>) -> Result<()> {
    let mut out = std::io::stdout().lock();
    out.write_all(harmless(text.as_ref()).as_bytes())?;
    Ok(out.flush()?)
}

fn print_json(value: &impl serde::Serialize) -> Result<()> {
    print(serde_json::to_string(value)? + "\n")
}
