//! The agent that talks to a language model.

use crate::provider::{Delta, Message, Model, Prompt, Reply};
use turnkeep::{Agent, AgentError, Out, Turn};

/// Streams a model's text and thoughts, with the session's history as its prompt.
pub struct ModelAgent {
    model: Model,
    system: String,
}

impl ModelAgent {
    /// An agent with no system prompt.
    pub fn new(model: Model) -> Self {
        Self { model, system: String::new() }
    }

    /// Sets the system prompt.
    pub fn system(self, prompt: impl Into<String>) -> Self {
        Self { system: prompt.into(), ..self }
    }

    async fn call(&self, messages: &[Message], out: Out) -> Result<Reply, AgentError> {
        let mut answering =
            self.model.ask(&Prompt { system: &self.system, messages, tools: &[] }).await?;
        while let Some(deltas) = answering.next().await? {
            for delta in deltas {
                match delta {
                    Delta::Text(text) => out.text(text).await?,
                    Delta::Thought(text) => out.thought(text).await?,
                }
            }
        }
        let (input, output) = answering.usage();
        out.usage(input, output)?;
        answering.into_reply()
    }
}

impl Agent for ModelAgent {
    async fn run(&self, turn: &mut Turn) -> Result<(), AgentError> {
        let mut messages = Vec::new();
        for past in turn.history().await? {
            let reply = Reply { text: past.view.text(), ..Reply::default() };
            messages.extend([Message::User(past.input.message), Message::Model(reply)]);
        }
        messages.push(Message::User(turn.message().to_owned()));
        turn.step("model", |out| self.call(&messages, out)).await.map(drop)
    }
}
