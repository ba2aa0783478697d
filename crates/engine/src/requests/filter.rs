//! The `filter` and the `pageToken` of a listing.

use crate::Error;
use crate::names::quoted;
use crate::proto::AssistantSessionState as State;
use turnkeep_log::SessionId;

const MAX_FILTER_BYTES: usize = 4096;

/// `AND`-joined equalities.
#[derive(Debug, Default, PartialEq)]
pub struct Filter {
    pub state: Option<State>,
    pub requestor: Option<String>,
    /// It asks for two different values of one field.
    pub impossible: bool,
}

impl Filter {
    pub fn parse(text: &str) -> Result<Self, Error> {
        if text.len() > MAX_FILTER_BYTES {
            return Err(Error::invalid(format!(
                "the limit is {MAX_FILTER_BYTES} bytes in a filter"
            )));
        }
        let refusal = |why: String| {
            let form = "a filter is `state = IDLE`, `requestor = \"name\"`, or both joined by AND";
            Error::invalid(format!("{why}; {form}"))
        };
        let (mut filter, mut rest) = (Self::default(), text.trim());
        while !rest.is_empty() {
            let unreadable = || refusal(format!("the filter cannot be read at {}", quoted(rest)));
            let (field, after) = rest.split_once('=').ok_or_else(unreadable)?;
            let (value, after) = value(after.trim_start()).ok_or_else(unreadable)?;
            filter.impossible |= match field.trim() {
                "requestor" => {
                    filter.requestor.replace(value.clone()).is_some_and(|old| old != value)
                }
                "state" => {
                    let state = State::from_str_name(&value.to_ascii_uppercase());
                    let state = state.filter(|state| *state != State::Unspecified);
                    let state =
                        state.ok_or_else(|| refusal(format!("{} is no state", quoted(&value))))?;
                    filter.state.replace(state).is_some_and(|old| old != state)
                }
                other => return Err(refusal(format!("{} cannot be filtered on", quoted(other)))),
            };
            rest = match after.trim_start() {
                "" => "",
                more => match more.split_once(char::is_whitespace) {
                    Some((and, next)) if and.eq_ignore_ascii_case("AND") => next,
                    _ => return Err(refusal(format!("expected AND at {}", quoted(more)))),
                },
            };
        }
        Ok(filter)
    }
}

/// Splits off a quoted string or a bare word.
fn value(text: &str) -> Option<(String, &str)> {
    let quote = text.chars().next()?;
    if !matches!(quote, '"' | '\'') {
        let (word, rest) = text.split_at(text.find(char::is_whitespace).unwrap_or(text.len()));
        return (!word.contains(['=', '(', ')', '*', '"'])).then(|| (word.to_owned(), rest));
    }
    let (mut value, mut chars) = (String::new(), text[1..].chars());
    loop {
        match chars.next()? {
            '\\' => value.push(chars.next()?),
            end if end == quote => return Some((value, chars.as_str())),
            other => value.push(other),
        }
    }
}

/// A page token is the id of the last session that was looked at.
pub fn parse_page_token(token: &str) -> Result<Option<SessionId>, Error> {
    match u128::from_str_radix(token, 16).map(SessionId) {
        _ if token.is_empty() => Ok(None),
        Ok(id) if id.to_string() == token => Ok(Some(id)),
        _ => Err(Error::invalid("the pageToken is not one that a listing returned")),
    }
}
