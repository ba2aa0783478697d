//! Finding the fenced blocks in a model's text, wherever its deltas happen to split them.
//!
//! Text is held back only while its line may still turn out to be a fence.

/// A longer line is no fence.
const MAX_FENCE_BYTES: usize = 512;

#[derive(Debug, PartialEq, Eq)]
pub enum Piece {
    Text(String),
    /// With the rest of its opening line.
    ArtifactStart(String),
    ArtifactText(String),
    ArtifactEnd,
    /// A whole block.
    Options(String),
}

#[derive(Default)]
pub struct Fences {
    block: Option<Block>,
    /// The line so far, while it may be a fence.
    held: String,
    /// The line so far is known to be no fence.
    mid_line: bool,
}

struct Block {
    kind: Kind,
    mark: char,
    length: usize,
}

enum Kind {
    /// Ordinary code, in which nothing is special but its end.
    Code,
    /// With how many code blocks are open in it. Models rarely make the outer fence longer.
    Artifact(usize),
    Options(String),
}

/// The mark of a fence, how often it is repeated, and what follows.
fn fence(line: &str) -> Option<(char, usize, &str)> {
    let line = line.trim_start_matches([' ', '\t']);
    let mark = line.chars().next().filter(|mark| ['`', '~'].contains(mark))?;
    let rest = line.trim_start_matches(mark);
    Some((mark, line.len() - rest.len(), rest))
}

fn may_become_a_fence(line: &str) -> bool {
    line.len() <= MAX_FENCE_BYTES
        && match fence(line) {
            Some((_, length, rest)) => length >= 3 || rest.is_empty(),
            None => line.trim_start_matches([' ', '\t']).is_empty(),
        }
}

impl Fences {
    pub fn push(&mut self, delta: &str, pieces: &mut Vec<Piece>) {
        for part in delta.split_inclusive('\n') {
            let ends_line = part.ends_with('\n');
            if self.mid_line {
                self.content(part, pieces);
            } else {
                self.held.push_str(part);
                if ends_line || !may_become_a_fence(&self.held) {
                    self.release(pieces);
                }
            }
            self.mid_line = !ends_line && self.held.is_empty();
        }
    }

    /// Ends whatever is open.
    pub fn finish(mut self, pieces: &mut Vec<Piece>) {
        self.release(pieces);
        self.close("", pieces);
    }

    fn release(&mut self, pieces: &mut Vec<Piece>) {
        let line = std::mem::take(&mut self.held);
        let is_fence = |(mark, length, info): &(char, usize, &str)| {
            line.len() <= MAX_FENCE_BYTES && *length >= 3 && !(*mark == '`' && info.contains('`'))
        };
        let Some((mark, length, info)) = fence(&line).filter(is_fence) else {
            return self.content(&line, pieces);
        };
        let info = info.trim();
        let Some(block) = &mut self.block else {
            let (word, rest) = info.split_once([' ', '\t', ':']).unwrap_or((info, ""));
            let (kind, piece) = match word.to_ascii_lowercase().as_str() {
                "artifact" => {
                    (Kind::Artifact(0), Some(Piece::ArtifactStart(rest.trim().to_owned())))
                }
                "options" => (Kind::Options(String::new()), None),
                _ => (Kind::Code, Some(Piece::Text(line.clone()))),
            };
            self.block = Some(Block { kind, mark, length });
            return pieces.extend(piece);
        };
        if mark == block.mark && length >= block.length {
            match (&mut block.kind, info.is_empty()) {
                (Kind::Artifact(inner), false) => *inner += 1,
                (Kind::Artifact(inner @ 1..), true) => *inner -= 1,
                (_, true) => return self.close(&line, pieces),
                (_, false) => {}
            }
        }
        self.content(&line, pieces);
    }

    fn close(&mut self, line: &str, pieces: &mut Vec<Piece>) {
        match self.block.take().map(|block| block.kind) {
            Some(Kind::Artifact(_)) => pieces.push(Piece::ArtifactEnd),
            Some(Kind::Options(block)) => pieces.push(Piece::Options(block)),
            Some(Kind::Code) | None => self.content(line, pieces),
        }
    }

    fn content(&mut self, text: &str, pieces: &mut Vec<Piece>) {
        match (self.block.as_mut().map(|block| &mut block.kind), pieces.last_mut()) {
            _ if text.is_empty() => {}
            (Some(Kind::Options(all)), _)
            | (Some(Kind::Artifact(_)), Some(Piece::ArtifactText(all)))
            | (Some(Kind::Code) | None, Some(Piece::Text(all))) => all.push_str(text),
            (Some(Kind::Artifact(_)), _) => pieces.push(Piece::ArtifactText(text.to_owned())),
            (Some(Kind::Code) | None, _) => pieces.push(Piece::Text(text.to_owned())),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Piece::*, *};

    /// The pieces of these deltas, with neighbours of one kind joined.
    fn read<'a>(deltas: impl IntoIterator<Item = &'a str>) -> Vec<Piece> {
        let (mut fences, mut pieces) = (Fences::default(), Vec::new());
        deltas.into_iter().for_each(|delta| fences.push(delta, &mut pieces));
        fences.finish(&mut pieces);
        pieces.dedup_by(|next, first| match (first, next) {
            (Text(first), Text(next)) => {
                first.push_str(next);
                true
            }
            _ => false,
        });
        pieces
    }

    #[test]
    fn blocks_are_found_wherever_the_text_is_split() {
        let text = |text: &str| Text(text.into());
        let artifact = |name: &str, body: &str| {
            [ArtifactStart(name.into()), ArtifactText(body.into()), ArtifactEnd]
        };
        let code =
            "```rust\n```options\n- not this\n```\n~~~\n```artifact no\n~~~\n``` `inline` ```\n";
        let cases = [
            ("Hi `x`\n``\n한\n", vec![text("Hi `x`\n``\n한\n")]),
            (code, vec![text(code)]),
            (
                "a\n```options\nQ?\n- b\n```\nc",
                vec![text("a\n"), Options("Q?\n- b\n".into()), text("c")],
            ),
            ("  ```Options\r\nQ?\r\n```", vec![Options("Q?\r\n".into())]),
            (
                "```artifact a.md\n# T\n```sh\nls\n```\n```\n",
                artifact("a.md", "# T\n```sh\nls\n```\n").into(),
            ),
            ("````artifact:b\n```\nx\n```\n````", artifact("b", "```\nx\n```\n").into()),
            ("```artifact c\nnever closed", artifact("c", "never closed").into()),
        ];
        for (whole, expected) in cases {
            for (at, _) in whole.char_indices() {
                assert_eq!(read([&whole[..at], &whole[at..]]), expected, "{whole:?} split at {at}");
            }
            assert_eq!(read(whole.split_inclusive(|_| true)), expected, "{whole:?} by character");
        }
    }
}
