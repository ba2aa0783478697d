//! The TOML file of `serve --config`. Its values become the flags' defaults, so flags and variables
//! win over it, and all three are checked alike.

use crate::text_file;
use anyhow::{Context, Result, bail};
use clap::{Arg, Command};
use std::path::Path;
use toml::Value;

pub fn apply(path: &Path, serve: Command) -> Result<Command> {
    let parse = |text: String| {
        // The library's own message quotes the line, which may hold a password.
        let line = |error: &toml::de::Error| {
            text[..error.span().map_or(0, |it| it.start)].matches('\n').count() + 1
        };
        text.parse::<toml::Table>()
            .map_err(|error| anyhow::anyhow!("line {}: {}", line(&error), error.message()))
    };
    let set = |serve: Command, (key, value): (String, Value)| {
        let id = key.trim().to_ascii_lowercase().replace('-', "_");
        let Some(flag) = serve.get_arguments().find(|flag| flag.get_id() == &id && id != "config")
        else {
            bail!("unknown key {key:?}; the keys are the flags of `turnkeep serve --help`");
        };
        let values = texts(value)
            .with_context(|| format!("{key:?} must be a string, a number or a list of them"))?;
        if values.len() != 1 && flag.get_value_delimiter().is_none() {
            bail!("{key:?} takes one value");
        }
        for value in &values {
            let alone = Arg::new("value")
                .long(id.replace('_', "-"))
                .value_parser(flag.get_value_parser().clone())
                .ignore_case(true);
            let checked = Command::new("")
                .arg(alone)
                .try_get_matches_from(["".into(), format!("--{}={value}", id.replace('_', "-"))]);
            if let Err(error) = checked {
                bail!(
                    "{key:?}: {}",
                    error
                        .to_string()
                        .trim_start_matches("error: ")
                        .split("\n\n")
                        .next()
                        .unwrap_or_default()
                );
            }
        }
        Ok(serve.mut_arg(id, |flag| flag.default_values(values)))
    };
    let applied = text_file::read(path)
        .and_then(parse)
        .and_then(|table| table.into_iter().try_fold(serve, set));
    applied.with_context(|| format!("cannot use the config file {}", path.display()))
}

fn texts(value: Value) -> Option<Vec<String>> {
    match value {
        Value::String(text) => Some(vec![text]),
        Value::Integer(number) => Some(vec![number.to_string()]),
        Value::Array(values) => {
            values.into_iter().map(texts).collect::<Option<Vec<_>>>().map(|all| all.concat())
        }
        _ => None,
    }
}
