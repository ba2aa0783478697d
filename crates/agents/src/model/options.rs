//! Reading an `options` block.

use turnkeep::proto::{OptionQuestionsChunk, Question, from_json, option_questions_chunk};

/// Each line is a question, or a choice if it starts like a list item: `- Title | details`. The
/// API's own JSON is taken too.
pub fn parse(block: &str) -> Vec<Question> {
    if let Ok(OptionQuestionsChunk { questions }) = from_json(block.as_bytes()) {
        return questions;
    }
    let mut questions: Vec<Question> = Vec::new();
    for line in block.lines().map(str::trim).filter(|line| !line.is_empty()) {
        let Some((_, choice)) = line.split_once(' ').filter(|(bullet, _)| is_bullet(bullet)) else {
            questions.push(Question { question: line.to_owned(), options: Vec::new() });
            continue;
        };
        let (title, details) = choice.split_once(" | ").unwrap_or((choice, ""));
        let (title, details) = (title.trim().to_owned(), details.trim().to_owned());
        let mut question = questions.pop().unwrap_or_default();
        question.options.push(option_questions_chunk::Option {
            title,
            details,
            submit_text: String::new(),
        });
        questions.push(question);
    }
    questions
}

fn is_bullet(word: &str) -> bool {
    ["-", "*", "+"].contains(&word)
        || word.strip_suffix(['.', ')']).is_some_and(|number| number.parse::<u8>().is_ok())
}
