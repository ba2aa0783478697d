//! Talking to language models. Each provider's [`Dialect`] is a pure translation; the HTTP call,
//! its time-outs and its errors are in `call.rs`, once for all.

mod anthropic;
mod call;
mod chat;
mod gemini;
mod openai;

pub use call::Answering;
pub use chat::{Call, Delta, Message, Prompt, Reply, ToolSpec};

use reqwest::{Client, RequestBuilder};
use serde_json::Value;
use std::time::Duration;
use turnkeep::AgentError;
use url::Url;

/// A provider's wire format.
trait Dialect: Send + Sync {
    fn request(&self, model: &Model, prompt: &Prompt<'_>) -> RequestBuilder;
    /// Folds the JSON of one server-sent event into `reply`, and adds what it streams to `deltas`.
    fn read(&self, event: Value, reply: &mut chat::Partial, deltas: &mut Vec<Delta>);
}

/// A language model, and the way to reach it.
#[derive(Clone)]
pub struct Model {
    dialect: &'static dyn Dialect,
    name: String,
    /// Without a slash at its end.
    url: String,
    key: Option<String>,
    idle_timeout: Duration,
    http: Client,
}

/// Why a [`Model`] cannot be set up.
#[derive(Debug, thiserror::Error)]
pub enum ModelError {
    /// The URL is not one.
    #[error("the model's URL must look like http://127.0.0.1:8080/v1")]
    Url,
    /// The name does not say whose model it is.
    #[error(
        "the provider of the model {0:?} is not known: give the URL of an OpenAI-compatible \
         server, or put openai:, anthropic: or gemini: before the name"
    )]
    UnknownProvider(String),
    /// The provider needs a key.
    #[error("the model needs a key in the variable {0}")]
    MissingKey(&'static str),
    /// The HTTP client cannot be built.
    #[error("no HTTP client can be built: {0}")]
    Http(#[from] reqwest::Error),
}

struct Provider {
    prefix: &'static str,
    /// How the names of its models begin.
    families: &'static [&'static str],
    url: &'static str,
    variables: &'static [&'static str],
    dialect: &'static dyn Dialect,
}

const PROVIDERS: [Provider; 3] = [
    Provider {
        prefix: "openai:",
        families: &["gpt-", "chatgpt-", "o1", "o3", "o4"],
        url: "https://api.openai.com/v1",
        variables: &["OPENAI_API_KEY"],
        dialect: &openai::OpenAi,
    },
    Provider {
        prefix: "anthropic:",
        families: &["claude-"],
        url: "https://api.anthropic.com/v1",
        variables: &["ANTHROPIC_API_KEY"],
        dialect: &anthropic::Anthropic,
    },
    Provider {
        prefix: "gemini:",
        families: &["gemini-"],
        url: "https://generativelanguage.googleapis.com/v1beta",
        variables: &["GOOGLE_API_KEY", "GEMINI_API_KEY"],
        dialect: &gemini::Gemini,
    },
];

impl Model {
    /// The model called `name`, with the key from its provider's usual variable.
    ///
    /// The provider is named by a prefix (`openai:`, `anthropic:` or `gemini:`). Without one, a
    /// `url` means any OpenAI-compatible server, and otherwise the name tells. With a `url` the key
    /// is optional.
    pub fn from_env(name: &str, url: Option<&str>) -> Result<Self, ModelError> {
        let provider = provider(name, url)?;
        let keys = provider.variables.iter().filter_map(|variable| std::env::var(variable).ok());
        Self::new(name, url, keys.into_iter().find(|key| !key.trim().is_empty()).as_deref())
    }

    /// [`from_env`](Self::from_env), with the key given.
    pub fn new(name: &str, url: Option<&str>, key: Option<&str>) -> Result<Self, ModelError> {
        let provider = provider(name, url)?;
        if url.is_none() && key.is_none() {
            return Err(ModelError::MissingKey(provider.variables[0]));
        }
        let url = Url::parse(url.unwrap_or(provider.url)).ok();
        let url =
            url.filter(|url| ["http", "https"].contains(&url.scheme())).ok_or(ModelError::Url)?;
        // A redirect would carry the key's header to wherever it points.
        let http = Client::builder().redirect(reqwest::redirect::Policy::none());
        Ok(Self {
            dialect: provider.dialect,
            name: name.strip_prefix(provider.prefix).unwrap_or(name).to_owned(),
            url: url.as_str().trim_end_matches('/').to_owned(),
            key: key.map(|key| key.trim().to_owned()),
            idle_timeout: Duration::from_secs(300),
            http: http.connect_timeout(Duration::from_secs(15)).build()?,
        })
    }

    /// How long the model may send nothing at all before an attempt fails. Five minutes by
    /// default, as a model may think for long before its first word.
    pub fn idle_timeout(self, idle_timeout: Duration) -> Self {
        Self { idle_timeout, ..self }
    }

    /// Starts one call.
    pub(crate) async fn ask(&self, prompt: &Prompt<'_>) -> Result<Answering<'_>, AgentError> {
        Answering::start(self, self.dialect.request(self, prompt)).await
    }
}

fn provider(name: &str, url: Option<&str>) -> Result<&'static Provider, ModelError> {
    let by_prefix = PROVIDERS.iter().find(|provider| name.starts_with(provider.prefix));
    let in_family = |it: &&Provider| it.families.iter().any(|family| name.starts_with(family));
    let found =
        by_prefix.or(url.and(PROVIDERS.first())).or_else(|| PROVIDERS.iter().find(in_family));
    found.ok_or_else(|| ModelError::UnknownProvider(name.to_owned()))
}
