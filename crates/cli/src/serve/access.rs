//! The authentication and TLS that the flags describe.

use super::flags::AccessFlags;
use crate::text_file;
use anyhow::{Context, Result, bail};
use turnkeep_server::{Auth, Jwt, Tls};

pub async fn auth(flags: &AccessFlags) -> Result<Auth> {
    let (issuer, audience) = (flags.jwt_issuer.clone(), flags.jwt_audience.clone());
    let jwt = match (&flags.jwt_secret_file, &flags.jwks_url, issuer, audience) {
        (None, None, None, None) => return Ok(Auth::local_only()),
        (None, None, ..) => {
            bail!("--jwt-issuer and --jwt-audience need --jwt-secret-file or --jwks-url")
        }
        (Some(_), Some(_), ..) => bail!("give either --jwt-secret-file or --jwks-url"),
        (Some(path), None, issuer, audience) => {
            let jwt = Jwt::with_secret(text_file::read(path)?.trim().as_bytes(), issuer, audience);
            jwt.with_context(|| format!("cannot use {}", path.display()))?
        }
        (None, Some(url), Some(issuer), Some(audience)) => {
            Jwt::with_issuer_keys(url, issuer, audience).await?
        }
        (None, Some(_), ..) => bail!("--jwks-url needs --jwt-issuer and --jwt-audience"),
    };
    Ok(Auth::with(jwt))
}

pub fn tls(flags: &AccessFlags) -> Result<Option<Tls>> {
    match (&flags.tls_cert, &flags.tls_key) {
        (None, None) => Ok(None),
        (Some(chain), Some(key)) => {
            Ok(Some(Tls::from_pem(&text_file::read(chain)?, &text_file::read(key)?)?))
        }
        _ => bail!("--tls-cert and --tls-key go together"),
    }
}
