//! Resource names.

use crate::Error;
use std::fmt;
use std::sync::Arc;

pub(crate) const MAX_ID_BYTES: usize = 128;
const APP: [&str; 3] = ["projects", "locations", "apps"];
const SESSION: [&str; 4] = ["projects", "locations", "apps", "assistantSessions"];

/// A checked name of the form `projects/*/locations/*/apps/*/assistantSessions/*`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SessionName(Arc<str>);

/// A short piece of a caller's text, quoted so that it stays text in a message or a log line.
pub(crate) fn quoted(text: &str) -> String {
    format!("{:?}", &text[..text.floor_char_boundary(200)])
}

fn check(name: &str, collections: &[&str]) -> Result<(), Error> {
    let parts: Vec<&str> = name.splitn(2 * collections.len() + 1, '/').collect();
    if parts.len() != 2 * collections.len() || !parts.iter().step_by(2).eq(collections) {
        let form = collections.join("/*/");
        return Err(Error::invalid(format!(
            "the name {} is not of the form {form}/*",
            quoted(name)
        )));
    }
    let allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    let is_id =
        |id: &str| id.len() <= MAX_ID_BYTES && id.chars().all(allowed) && id.contains(|c| c != '.');
    match parts.iter().skip(1).step_by(2).find(|id| !is_id(id)) {
        None => Ok(()),
        Some(id) => Err(Error::invalid(format!(
            "the id {} in the name must be 1 to {MAX_ID_BYTES} letters, digits, '-', '_' or '.'",
            quoted(id)
        ))),
    }
}

pub(crate) fn check_app(name: &str) -> Result<(), Error> {
    check(name, &APP)
}

impl SessionName {
    /// Checks `name`.
    pub fn parse(name: &str) -> Result<Self, Error> {
        check(name, &SESSION).map(|()| Self(name.into()))
    }

    pub(crate) fn stored(name: &str) -> Self {
        Self(name.into())
    }

    /// The whole name.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The name of the session's app.
    pub fn app(&self) -> &str {
        self.0.rsplit_once("/assistantSessions/").map_or("", |(app, _)| app)
    }

    /// The name of one of the session's operations. It holds the way back to the session, so that
    /// no index of operations is needed.
    pub(crate) fn operation(&self, id: &str) -> String {
        let ids: Vec<&str> = self.0.split('/').skip(1).step_by(2).collect();
        format!("projects/{}/locations/{}/operations/{}~{}~{id}", ids[0], ids[1], ids[2], ids[3])
    }

    /// The session and the id in the name of an operation.
    pub(crate) fn of_operation(name: &str) -> Option<(Self, &str)> {
        let (location, rest) = name.rsplit_once("/operations/")?;
        let (app, rest) = rest.split_once('~')?;
        let (session, id) = rest.split_once('~')?;
        Some((Self::parse(&format!("{location}/apps/{app}/assistantSessions/{session}")).ok()?, id))
    }

    /// The id in the full or short name of one of this session's operations.
    pub(crate) fn operation_id<'a>(&self, name: &'a str) -> Option<&'a str> {
        let (_, id) = name.rsplit_once('~')?;
        let full = self.operation(id);
        (full == name || name.starts_with("operations/") && full.ends_with(name)).then_some(id)
    }
}

impl fmt::Display for SessionName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
