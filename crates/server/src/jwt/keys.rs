//! An issuer's published keys.

use crate::guard::is_loopback;
use jsonwebtoken::DecodingKey;
use jsonwebtoken::jwk::Jwk;
use parking_lot::RwLock;
use serde_json::Value;
use std::time::{Duration, Instant};
use tokio::sync::Mutex;

/// A key that the issuer withdraws is refused after this long.
const FRESH_FOR: Duration = Duration::from_secs(300);
/// Made-up key ids cannot make us ask more often than this.
const LEAST_GAP: Duration = Duration::from_secs(2);

pub struct IssuerKeys {
    url: url::Url,
    http: reqwest::Client,
    keys: RwLock<Vec<(Option<String>, DecodingKey)>>,
    /// When the issuer was last asked. Its holder is the one who asks.
    asked: Mutex<Instant>,
}

impl IssuerKeys {
    pub async fn fetch(url: &str) -> Result<Self, String> {
        let is_safe =
            |url: &url::Url| url.scheme() == "https" || url.host_str().is_some_and(is_loopback);
        let url = url::Url::parse(url)
            .ok()
            .filter(is_safe)
            .ok_or("the URL of the keys must begin with https://")?;
        let http = reqwest::Client::builder()
            .timeout(Duration::from_secs(5))
            .https_only(url.scheme() == "https");
        let http = http.build().map_err(|error| error.to_string())?;
        let keys = Self { url, http, keys: RwLock::default(), asked: Mutex::new(Instant::now()) };
        keys.refresh().await.map(|()| keys)
    }

    async fn refresh(&self) -> Result<(), String> {
        let fetch = async {
            self.http.get(self.url.clone()).send().await?.error_for_status()?.json::<Value>().await
        };
        let set = fetch
            .await
            .map_err(|error| format!("the keys cannot be fetched: {}", error.without_url()))?;
        // A published symmetric key is no secret, so anybody could sign with it.
        let signs = |key: &&Value| key["kty"] != "oct" && key["use"] != "enc";
        let read = |key: &Value| {
            let key: Jwk = serde_json::from_value(key.clone()).ok()?;
            Some((key.common.key_id.clone(), DecodingKey::from_jwk(&key).ok()?))
        };
        let keys = Vec::from_iter(
            set["keys"].as_array().into_iter().flatten().filter(signs).filter_map(read),
        );
        if keys.is_empty() {
            return Err("the URL of the keys gives no public signing key".into());
        }
        *self.keys.write() = keys;
        Ok(())
    }

    fn known(&self, id: Option<&str>) -> Vec<DecodingKey> {
        let keys = self.keys.read();
        keys.iter()
            .filter(|(known, _)| id.is_none() || known.as_deref() == id)
            .map(|(_, key)| key.clone())
            .collect()
    }

    /// The keys that a token with this key id may be signed with. If the issuer is down, the last
    /// ones stay in use.
    pub async fn find(&self, id: Option<&str>) -> Vec<DecodingKey> {
        let (asking, gap) = match self.known(id).is_empty() {
            true => (Some(self.asked.lock().await), LEAST_GAP),
            false => (self.asked.try_lock().ok(), FRESH_FOR),
        };
        if let Some(mut asked) = asking.filter(|asked| asked.elapsed() >= gap) {
            *asked = Instant::now();
            if let Err(why) = self.refresh().await {
                tracing::warn!(why, "the issuer's keys were not refreshed");
            }
            *asked = Instant::now();
        }
        self.known(id)
    }
}
