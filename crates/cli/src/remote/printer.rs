//! Printing a turn as it grows. The answer goes to standard output, and all else to standard error.

use super::{harmless, print};
use anyhow::Result;
use serde_json::json;
use turnkeep_client::{Event, Part, Payload, View};

#[derive(Default)]
pub struct Printer {
    /// The answer as far as it has been printed.
    text: String,
    /// How many of the view's parts have been dealt with. The last may still grow.
    parts: usize,
    /// How much of the last part has been printed, if it is text.
    offset: usize,
    mid_line: bool,
}

impl Printer {
    /// Prints what `event` has added to `view`.
    pub fn show(&mut self, event: &Event, view: &View) -> Result<()> {
        if let Some(Payload::ResumeSnapshot(_)) = event.event {
            self.rewind(view);
        }
        for (index, part) in view.parts.iter().enumerate().skip(self.parts.saturating_sub(1)) {
            let is_new = index >= self.parts;
            self.offset *= usize::from(!is_new);
            match part {
                Part::Text(text) => self.answer(text.get(self.offset..).unwrap_or_default())?,
                _ if is_new => describe(part).into_iter().for_each(|line| self.aside(&line)),
                _ => {}
            }
        }
        self.parts = view.parts.len();
        Ok(())
    }

    /// A terminal cannot take text back. After a snapshot that goes on from what was printed, this
    /// finds the place; after any other, it starts again.
    fn rewind(&mut self, view: &View) {
        if !view.text().starts_with(&self.text) {
            self.aside("[the answer above was retracted, and starts again]");
            return *self = Self::default();
        }
        let (printed_parts, mut left) = (self.parts, self.text.len());
        (self.parts, self.offset) = (0, 0);
        for part in view.parts.iter().take_while(|_| printed_parts > 0) {
            if left == 0 && (self.parts >= printed_parts || matches!(part, Part::Text(_))) {
                break;
            }
            self.offset = if let Part::Text(text) = part { text.len().min(left) } else { 0 };
            (self.parts, left) = (self.parts + 1, left - self.offset);
        }
    }

    fn answer(&mut self, text: &str) -> Result<()> {
        self.text.push_str(text);
        self.offset += text.len();
        self.mid_line = text.chars().next_back().map_or(self.mid_line, |last| last != '\n');
        print(text)
    }

    pub fn aside(&mut self, line: &str) {
        _ = self.end();
        eprintln!("{}", harmless(line));
    }

    pub fn end(&mut self) -> Result<()> {
        if std::mem::take(&mut self.mid_line) { print("\n") } else { Ok(()) }
    }
}

fn describe(part: &Part) -> Option<String> {
    let short = |value: serde_json::Value| String::from_iter(value.to_string().chars().take(300));
    Some(match part {
        Part::Thought(_) => "[thinking]".into(),
        Part::ToolCall(call) => format!("[calls {} {}]", call.tool(), short(json!(call.args))),
        Part::ToolResponse(result) => format!("[result {}]", short(json!(result.response))),
        Part::Artifact(artifact) => {
            format!("[artifact {}, {}]", artifact.display_name, artifact.id)
        }
        Part::Card(card) => {
            format!("[card {} for {}]\n{}", card.confirmation_id, card.tool, card.context)
        }
        Part::Options(options) => {
            let lines = options.questions.iter().map(|question| {
                question
                    .options
                    .iter()
                    .fold(question.question.clone(), |all, it| format!("{all}\n  - {}", it.title))
            });
            Vec::from_iter(lines).join("\n")
        }
        Part::Text(_) | Part::Ui(_) | Part::Payload(_) => return None,
    })
}
