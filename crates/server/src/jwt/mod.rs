//! Callers who prove themselves with a JSON Web Token.

mod keys;

use crate::{Authenticator, Identity};
use async_trait::async_trait;
use axum::http::header;
use axum::http::request::Parts;
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{Algorithm, DecodingKey, Validation};
use keys::IssuerKeys;
use serde::Deserialize;
use std::time::{Duration, SystemTime};
use turnkeep::{Caller, Code, Error};

/// For clocks that disagree. A stream outlives its token by this much.
const LEEWAY: Duration = Duration::from_secs(5);
/// RFC 7518 asks for as many bits as the hash has.
const SHORTEST_SECRET: usize = 32;
const LONGEST_SUBJECT: usize = 512;

/// Checks `Authorization: Bearer` tokens.
///
/// `sub` is the requestor, and `exp` is required. A token with `"turnkeep_role": "worker"` is a
/// [worker](Caller::worker). A token that names an audience passes only if that one is expected.
pub struct Jwt {
    keys: Keys,
    issuer: Option<String>,
    audience: Option<String>,
}

enum Keys {
    Secret(DecodingKey),
    Issuer(IssuerKeys),
}

#[derive(Deserialize)]
struct Claims {
    sub: Option<String>,
    exp: Option<f64>,
    turnkeep_role: Option<String>,
}

fn refuse(why: &str) -> Error {
    Error::new(Code::Unauthenticated, why)
}

impl Jwt {
    /// Tokens signed with HS256 and this secret, of at least 32 bytes.
    pub fn with_secret(
        secret: &[u8],
        issuer: Option<String>,
        audience: Option<String>,
    ) -> Result<Self, Error> {
        if secret.len() < SHORTEST_SECRET {
            return Err(Error::new(
                Code::InvalidArgument,
                format!("the secret must have at least {SHORTEST_SECRET} bytes"),
            ));
        }
        let key = DecodingKey::from_secret(secret)
            .map_err(|error| Error::new(Code::InvalidArgument, error.to_string()))?;
        Ok(Self { keys: Keys::Secret(key), issuer, audience })
    }

    /// Tokens signed with one of the keys that an issuer publishes at `url`. They are fetched now,
    /// and again as the issuer rotates them.
    pub async fn with_issuer_keys(
        url: &str,
        issuer: String,
        audience: String,
    ) -> Result<Self, Error> {
        let keys =
            IssuerKeys::fetch(url).await.map_err(|why| Error::new(Code::InvalidArgument, why))?;
        Ok(Self { keys: Keys::Issuer(keys), issuer: Some(issuer), audience: Some(audience) })
    }

    fn validation(&self, algorithm: Algorithm) -> Validation {
        let mut validation = Validation::new(algorithm);
        (validation.leeway, validation.validate_nbf) = (LEEWAY.as_secs(), true);
        if let Some(issuer) = &self.issuer {
            validation.set_issuer(&[issuer]);
            validation.required_spec_claims.insert("iss".into());
        }
        if let Some(audience) = &self.audience {
            validation.set_audience(&[audience]);
            validation.required_spec_claims.insert("aud".into());
        }
        validation
    }

    async fn claims(&self, token: &str) -> Result<Claims, Error> {
        let header = jsonwebtoken::decode_header(token)
            .map_err(|_| refuse("the token is not a signed JWT"))?;
        // A key verifies only algorithms of its own family, whatever the header claims.
        let (keys, algorithm) = match &self.keys {
            Keys::Secret(key) => (vec![key.clone()], Algorithm::HS256),
            Keys::Issuer(keys) => (keys.find(header.kid.as_deref()).await, header.alg),
        };
        let mut error = refuse("the token's signature is not valid");
        for key in keys {
            match jsonwebtoken::decode(token, &key, &self.validation(algorithm))
                .map_err(|it| it.into_kind())
            {
                Ok(token) => return Ok(token.claims),
                Err(ErrorKind::ExpiredSignature) => error = refuse("the token has expired"),
                Err(ErrorKind::ImmatureSignature) => error = refuse("the token is not valid yet"),
                Err(ErrorKind::InvalidIssuer) => error = refuse("the token is from another issuer"),
                Err(ErrorKind::InvalidAudience) => {
                    error = refuse("the token is for another audience")
                }
                Err(ErrorKind::MissingRequiredClaim(name)) => {
                    error = refuse(&format!("the token has no `{name}`"))
                }
                Err(ErrorKind::Json(_)) => error = refuse("the token's claims cannot be read"),
                Err(_) => {}
            }
        }
        Err(error)
    }
}

#[async_trait]
impl Authenticator for Jwt {
    async fn authenticate(&self, request: &Parts) -> Result<Identity, Error> {
        let credentials = request
            .headers
            .get(header::AUTHORIZATION)
            .and_then(|it| it.to_str().ok()?.split_once(' '));
        let token = credentials.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        let (_, token) =
            token.ok_or_else(|| refuse("send a token: `Authorization: Bearer ...`"))?;
        let Claims { sub, exp, turnkeep_role } = self.claims(token.trim()).await?;
        let subject = sub.filter(|sub| (1..=LONGEST_SUBJECT).contains(&sub.len()));
        let subject = subject.ok_or_else(|| refuse("the token has no usable `sub`"))?;
        let caller = match turnkeep_role.as_deref() {
            None => Caller::user(subject),
            Some("worker") => Caller::worker(subject),
            Some(_) => return Err(refuse("the token's `turnkeep_role` is not known")),
        };
        let expires =
            exp.and_then(|exp| Duration::try_from_secs_f64(exp).ok()?.checked_add(LEEWAY));
        Ok(Identity {
            caller,
            expires: expires.and_then(|since| SystemTime::UNIX_EPOCH.checked_add(since)),
        })
    }
}
