//! The agent that talks to a language model and runs its tools.

mod calls;
mod context;
mod fences;
mod options;
mod speaker;
mod summary;

use crate::Tools;
use crate::provider::{Delta, Message, Model, Prompt, Reply};
use calls::Route;
use context::{REPLY, ReplyNote};
use serde::{Deserialize, Serialize};
use speaker::Speaker;
use turnkeep::{Agent, AgentError, Code, Out, Turn};

/// A run that calls the model more often than this is taken to be stuck.
const MAX_ROUNDS: u32 = 1000;

/// It shows no fence, as small models then put every answer in one.
const FENCES_GUIDE: &str = "When asked to draft a document, you may give it as a code block whose language \
    is: artifact NAME. To offer a choice, you may use the language: options, with the question and then a list.";

/// Streams a model's text and thoughts, with the session's history as its prompt, and runs the
/// tools that it calls.
///
/// Each call to the model is a step. A read-only tool is a step too; any other is an effect behind
/// a card. Calls that the model makes together run side by side.
pub struct ModelAgent {
    model: Model,
    system: String,
    tools: Tools,
}

/// The result of a model's step. How each call is run is decided once, so that a replay takes the
/// same steps even if the tools have changed.
#[derive(Default, Serialize, Deserialize)]
struct Round {
    reply: Reply,
    routes: Vec<Route>,
}

impl ModelAgent {
    /// An agent with no tools, and no system prompt of yours.
    pub fn new(model: Model) -> Self {
        Self { model, system: FENCES_GUIDE.to_owned(), tools: Tools::default() }
    }

    /// Sets the system prompt. A short guide to artifacts and options comes before it.
    pub fn system(self, prompt: &str) -> Self {
        Self {
            system: format!("{FENCES_GUIDE}\n\n{}", prompt.trim()).trim_end().to_owned(),
            ..self
        }
    }

    /// Gives the model tools.
    pub fn tools(self, tools: Tools) -> Self {
        Self { tools, ..self }
    }

    /// One attempt at a call. Its output goes to `speaker`, if there is one.
    async fn ask(
        &self,
        prompt: &Prompt<'_>,
        out: &Out,
        mut speaker: Option<&mut Speaker<'_>>,
    ) -> Result<Reply, AgentError> {
        let mut recorded = (None, None);
        out.usage(None, None)?;
        let mut answering = self.model.ask(prompt).await?;
        while let Some(deltas) = answering.next().await? {
            if std::mem::replace(&mut recorded, answering.usage()) != recorded {
                out.usage(recorded.0, recorded.1)?;
            }
            for delta in deltas {
                match (delta, &mut speaker) {
                    (Delta::Text(text), Some(speaker)) => speaker.say(&text).await?,
                    (Delta::Thought(text), Some(_)) => out.thought(text).await?,
                    (_, None) => {}
                }
            }
        }
        answering.into_reply()
    }

    async fn round(
        &self,
        messages: &[Message],
        place: (u32, u32),
        out: Out,
    ) -> Result<Round, AgentError> {
        let mut speaker = Speaker::new(&out);
        let prompt = Prompt { system: &self.system, messages, tools: self.tools.specs() };
        let mut reply = self.ask(&prompt, &out, Some(&mut speaker)).await?;
        let shown = speaker.finish().await?;
        for (index, call) in reply.calls.iter_mut().enumerate() {
            call.id = format!("call_{}_{}_{index}", place.0, place.1);
        }
        let note = ReplyNote { place, shown, reply };
        out.note(REPLY, &note).await?;
        if note.reply.truncated {
            out.progress("The model reached its length limit, so its answer is cut short.").await?;
            out.payload(serde_json::json!({"truncated": true})).await?;
        }
        // A last reply is in the log already, and the run needs nothing more from it.
        let routes = calls::routes(&self.tools, &note.reply);
        Ok(if routes.is_empty() { Round::default() } else { Round { reply: note.reply, routes } })
    }
}

impl Agent for ModelAgent {
    async fn run(&self, turn: &mut Turn) -> Result<(), AgentError> {
        let mut messages = context::recall(&turn.history_since_note(context::SUMMARY).await?);
        messages.extend(context::superseded_notice(turn.superseded_effects()));
        messages.push(context::user_message(turn.input()));
        for number in 0..MAX_ROUNDS {
            let place = (turn.id().number, number);
            let Round { reply, routes } =
                match turn.step("model", |out| self.round(&messages, place, out)).await {
                    Err(error) if is_too_long(&error) => {
                        messages = self.shorten(turn, messages, place).await?.ok_or(error)?;
                        continue;
                    }
                    round => round?,
                };
            if routes.is_empty() {
                return Ok(());
            }
            let results = calls::run_all(&self.tools, turn, &reply.calls, routes).await?;
            messages.extend([Message::Model(reply), Message::Results(results)]);
            messages.extend(turn.take_input()?.as_ref().map(context::user_message));
        }
        let reason = format!("The turn reached its limit of {MAX_ROUNDS} calls to the model.");
        Err(AgentError::new(Code::ResourceExhausted, reason))
    }
}

fn is_too_long(error: &AgentError) -> bool {
    error.code() == Code::OutOfRange
}
