//! A scripted agent that shows what a turn can do.

use serde_json::{Value, json};
use std::time::Duration;
use turnkeep::proto::{Question, ToolCall};
use turnkeep::{Agent, AgentError, Card, Operation, OperationEnd, Out, Outcome, Turn};

const CHOICES: [&str; 6] = [
    "Tell me a long story",
    "Use a tool",
    "Ask me with a card",
    "Write an artifact",
    "Run an operation",
    "Show me everything",
];

const STORY: [&str; 6] = [
    "The keeper wrote each ship into the log before she lit the lamp for it. ",
    "Sailors who had looked away could ask her, and she read them the night so far. ",
    "When a storm put out her lamp, the keeper of the next tower opened the same log. ",
    "He found her last line, and went on from there. ",
    "No ship was counted twice, and none was lost. ",
    "You may drop this stream now, or restart the server, and then attach again.\n\n",
];

/// An agent that needs no key and no network, and says that it is a demo.
///
/// A word in the message picks what it shows: `story`, `tool`, `card`, `artifact`, `operation` or
/// `everything`.
#[derive(Clone, Copy, Debug)]
pub struct Demo {
    /// The pause after each word.
    pub pace: Duration,
}

impl Default for Demo {
    fn default() -> Self {
        Self { pace: Duration::from_millis(25) }
    }
}

impl Agent for Demo {
    async fn run(&self, turn: &mut Turn) -> Result<(), AgentError> {
        let message = turn.message().to_lowercase();
        let asks = |word| message.contains(word) || message.contains("everything");
        let gist: String = turn.message().chars().take(80).collect();
        turn.checkpoint(&gist).await?;
        turn.thought("No model is set up, so I follow my script.").await?;
        self.say(turn, &format!("This is Turnkeep's demo, not a model. You said: {gist}\n\n"))
            .await?;

        if message.contains("story") {
            for sentence in STORY.iter().cycle().take(4 * STORY.len()) {
                self.say(turn, sentence).await?;
            }
        }
        if asks("tool") {
            self.count_words(turn).await?;
        }
        if asks("artifact") {
            turn.step("write", |out| self.write_notes(out)).await?;
        }
        if asks("card") {
            self.publish(turn).await?;
        }
        if asks("operation") {
            self.export(turn).await?;
        }
        self.say(
            turn,
            "Each word here was saved before you saw it. Start me with `--model` for real answers.",
        )
        .await?;
        turn.suggest(CHOICES)?;
        turn.options([Question::new("What shall I show next?", CHOICES)]).await
    }

    /// The handle is the time at which the pretended job is done.
    async fn poll(&self, operation: &Operation) -> Result<Option<Value>, AgentError> {
        let done = std::time::UNIX_EPOCH + Duration::from_millis(operation.handle.parse()?);
        Ok(done.elapsed().ok().map(|_| json!({"exported": true})))
    }
}

impl Demo {
    async fn say(&self, turn: &mut Turn, text: &str) -> Result<(), AgentError> {
        turn.step("say", |out| async move {
            for word in text.split_inclusive(' ') {
                out.text(word).await?;
                tokio::time::sleep(self.pace).await;
            }
            Ok(())
        })
        .await
    }

    async fn count_words(&self, turn: &mut Turn) -> Result<(), AgentError> {
        let text = turn.message().to_owned();
        let call = ToolCall::new(
            format!("{}-count", turn.id()),
            "count_words",
            json!({"of": "your message"}),
        );
        turn.tool_call(&call).await?;
        let words =
            turn.step("count_words", |_| async { Ok(text.split_whitespace().count()) }).await?;
        turn.tool_response(&call, json!({"words": words})).await?;
        self.say(turn, &format!("My tool counted **{words}** words in your message.\n\n")).await
    }

    async fn write_notes(&self, out: Out) -> Result<(), AgentError> {
        let mut notes = out.artifact("notes.md", "text/markdown").await?;
        for line in ["# The keeper's log\n\n"].into_iter().chain(STORY.into_iter().take(5)) {
            notes.write(line).await?;
            tokio::time::sleep(self.pace).await;
        }
        notes.finish().await
    }

    async fn publish(&self, turn: &mut Turn) -> Result<(), AgentError> {
        let arguments = json!({"title": "The keeper's log"});
        let card =
            Card::tool("publish").context("Pretend to publish this post?").arguments(&arguments);
        if !turn.confirm(card).await?.is_approved() {
            return self.say(turn, "That was not approved, so I published nothing.\n\n").await;
        }
        let call = ToolCall::new(format!("{}-publish", turn.id()), "publish", arguments);
        turn.tool_call(&call).await?;
        let (result, news) = match turn.effect("publish", |_| async { Ok(()) }).await? {
            Outcome::Done(()) => ("published", "Published, exactly once.\n\n"),
            Outcome::Unknown => {
                ("unknown", "I was interrupted, so it may have been published.\n\n")
            }
        };
        turn.tool_response(&call, json!({"outcome": result})).await?;
        self.say(turn, news).await
    }

    async fn export(&self, turn: &mut Turn) -> Result<(), AgentError> {
        let call = ToolCall::new(format!("{}-export", turn.id()), "export", json!({}));
        turn.tool_call(&call).await?;
        let done = turn.now()? + 80 * self.pace;
        let result = match turn
            .wait_for(&call, Operation::new("export", done.millis().to_string()))
            .await?
        {
            OperationEnd::Done(result) => result,
            _ => json!({"exported": false}),
        };
        turn.tool_response(&call, result).await?;
        self.say(turn, "The wait for the operation is over.\n\n").await
    }
}
