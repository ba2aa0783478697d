//! Reading a `postgres://` URL.

use super::tls::{Files, Verify, connector};
use crate::StoreError;
use percent_encoding::percent_decode_str;
use std::error::Error;
use std::time::Duration;
use tokio_postgres::Config;
use tokio_postgres::config::{SslMode, TargetSessionAttrs};
use tokio_postgres_rustls::MakeRustlsConnect;

/// A peer that is silent for this long is gone.
const SILENCE: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Settings {
    pub config: Config,
    pub tls: MakeRustlsConnect,
    /// Checked to be a plain identifier, so that it can stand in SQL.
    pub schema: String,
}

/// No message here repeats the URL, which may hold a password.
fn bad(why: impl std::fmt::Display) -> StoreError {
    StoreError::Refused(format!("the PostgreSQL URL cannot be used: {why}"))
}

impl Settings {
    pub fn parse(url: &str) -> Result<Self, StoreError> {
        let url = url.trim();
        let (base, query) = url.split_once('?').unwrap_or((url, ""));
        if !["postgres://", "postgresql://"].iter().any(|scheme| base.starts_with(scheme)) {
            return Err(bad("it must look like postgres://user:password@host:5432/database"));
        }
        if base.matches('@').count() > 1
            || !base.contains('@')
                && query.split('&').any(|it| it.contains('@') && !it.contains('='))
        {
            return Err(bad("special characters in its password must be percent-encoded"));
        }
        // The driver knows neither these options nor our own.
        let (mut mode, mut files, mut schema, mut rest) =
            (None, Files::default(), None, Vec::new());
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
            let slot = match name {
                "sslmode" => &mut mode,
                "sslrootcert" => &mut files.roots,
                "sslcert" => &mut files.certificate,
                "sslkey" => &mut files.key,
                "schema" => &mut schema,
                _ => {
                    rest.push(pair);
                    continue;
                }
            };
            *slot = Some(percent_decode_str(value).decode_utf8_lossy().into_owned());
        }
        let parsed = format!("{base}?{}", rest.join("&")).parse::<Config>();
        let mut config = parsed.map_err(|error| bad(error.source().unwrap_or(&error)))?;

        // As in libpq, `require` checks the issuer only if roots are given.
        let given = if files.roots.is_some() { Verify::Issuer } else { Verify::Nothing };
        let default =
            if files.roots.as_deref() == Some("system") { "verify-full" } else { "prefer" };
        let (ssl_mode, verify) = match mode.as_deref().unwrap_or(default) {
            "disable" => (SslMode::Disable, Verify::Nothing),
            "allow" | "prefer" => (SslMode::Prefer, given),
            "require" => (SslMode::Require, given),
            "verify-ca" => (SslMode::Require, Verify::Issuer),
            "verify-full" => (SslMode::Require, Verify::IssuerAndHost),
            _ => {
                return Err(bad(
                    "sslmode must be disable, prefer, require, verify-ca or verify-full",
                ));
            }
        };
        config.ssl_mode(ssl_mode);
        fill_defaults(&mut config, query);

        let schema = schema.unwrap_or_else(|| "turnkeep".into());
        let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_';
        if schema.len() > 63
            || !schema.starts_with(|c: char| c.is_ascii_lowercase())
            || !schema.chars().all(is_plain)
        {
            return Err(bad("schema must be lower-case letters, digits and underscores"));
        }
        Ok(Self { config, tls: connector(verify, &files).map_err(bad)?, schema })
    }
}

fn fill_defaults(config: &mut Config, query: &str) {
    if let (None, Ok(password)) = (config.get_password(), std::env::var("PGPASSWORD")) {
        config.password(password);
    }
    if config.get_application_name().is_none() {
        config.application_name("turnkeep");
    }
    if config.get_connect_timeout().is_none() {
        config.connect_timeout(SILENCE / 2);
    }
    if config.get_tcp_user_timeout().is_none() {
        config.tcp_user_timeout(SILENCE);
    }
    if !query.contains("keepalives") {
        config.keepalives_idle(SILENCE / 2).keepalives_interval(SILENCE / 5);
    }
    if config.get_hosts().len() > 1 {
        config.target_session_attrs(TargetSessionAttrs::ReadWrite);
    }
}
