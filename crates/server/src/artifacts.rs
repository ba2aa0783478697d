//! Publishing artifacts to a folder or a bucket.

use async_trait::async_trait;
use axum::http::HeaderValue;
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt};
use object_store::aws::AmazonS3Builder;
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{Attribute, Attributes, ObjectStore, RetryConfig};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::time::Duration;
use turnkeep::ArtifactStore;

/// An [`ArtifactStore`] in a folder, in S3 or in Cloud Storage.
pub struct ObjectArtifacts {
    store: Box<dyn ObjectStore>,
    prefix: Path,
    /// The scheme and the name, unless it is a folder.
    bucket: Option<String>,
}

impl ObjectArtifacts {
    /// Opens `s3://bucket/prefix`, `gs://bucket/prefix` or a folder, and checks that it can be
    /// reached. Credentials come from the usual `AWS_*` or `GOOGLE_*` variables.
    pub async fn open(location: &str) -> io::Result<Self> {
        let retry = RetryConfig {
            max_retries: 4,
            retry_timeout: Duration::from_secs(20),
            ..RetryConfig::default()
        };
        let (scheme, rest) = location.split_once("://").unwrap_or(("file", location));
        let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
        let store: Box<dyn ObjectStore> = match scheme {
            "s3" => Box::new(
                AmazonS3Builder::from_env().with_bucket_name(bucket).with_retry(retry).build()?,
            ),
            "gs" => Box::new(
                GoogleCloudStorageBuilder::from_env()
                    .with_bucket_name(bucket)
                    .with_retry(retry)
                    .build()?,
            ),
            "file" => {
                std::fs::DirBuilder::new().recursive(true).mode(0o700).create(rest)?;
                let folder = LocalFileSystem::new_with_prefix(rest)?
                    .with_fsync(true)
                    .with_automatic_cleanup(true);
                return Ok(Self { store: Box::new(folder), prefix: Path::default(), bucket: None });
            }
            _ => return Err(io::Error::other("it must be a folder, or begin with s3:// or gs://")),
        };
        let prefix = Path::parse(prefix).map_err(io::Error::other)?;
        store.list(Some(&prefix)).try_next().await?;
        Ok(Self { store, prefix, bucket: Some(format!("{scheme}://{bucket}")) })
    }

    fn path(&self, key: &str) -> Path {
        self.prefix.parts().chain(Path::from(key).parts()).collect()
    }
}

#[async_trait]
impl ArtifactStore for ObjectArtifacts {
    fn uri(&self, key: &str) -> Option<String> {
        self.bucket.as_ref().map(|bucket| format!("{bucket}/{}", self.path(key)))
    }

    async fn put(&self, key: &str, mime_type: &str, content: Bytes) -> io::Result<()> {
        let mut attributes = Attributes::new();
        // A folder keeps no attributes. In a bucket, a model's HTML must not be served as a page.
        if self.bucket.is_some() && HeaderValue::from_str(mime_type).is_ok() {
            attributes.insert(Attribute::ContentType, mime_type.to_owned().into());
            attributes.insert(Attribute::ContentDisposition, "attachment".into());
        }
        self.store.put_opts(&self.path(key), content.into(), attributes.into()).await?;
        Ok(())
    }

    async fn remove_session(&self, session_id: &str) -> io::Result<()> {
        let paths = self.store.list(Some(&self.path(session_id))).map_ok(|object| object.location);
        Ok(self.store.delete_stream(paths.boxed()).try_for_each(|_| async { Ok(()) }).await?)
    }
}
