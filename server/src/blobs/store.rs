//! Where the bytes of blobs are: a folder, or an S3 bucket.

use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::local::LocalFileSystem;
use object_store::prefix::PrefixStore;
use object_store::{ClientOptions, ObjectStore, RetryConfig};
use url::Url;

pub enum Storage {
    Folder(PathBuf),
    /// `s3://BUCKET/PREFIX`. The endpoint, the region and the credentials come from the usual `AWS_` variables.
    Bucket(Url),
}

impl Storage {
    pub(crate) fn open(&self) -> Result<Arc<dyn ObjectStore>> {
        match self {
            Self::Folder(folder) => {
                let made = std::fs::DirBuilder::new().recursive(true).mode(0o700).create(folder);
                made.with_context(|| format!("cannot make {}", folder.display()))?;
                Ok(Arc::new(LocalFileSystem::new_with_prefix(folder)?.with_fsync(true)))
            }
            Self::Bucket(url) => bucket(url).with_context(|| format!("cannot use {url}")),
        }
    }
}

fn bucket(url: &Url) -> Result<Arc<dyn ObjectStore>> {
    let builder = AmazonS3Builder::from_env();
    // Left to itself, the library would ask a cloud's metadata address, and act with the rights of the whole machine.
    let credentials =
        [AmazonS3ConfigKey::AccessKeyId, AmazonS3ConfigKey::RoleArn, AmazonS3ConfigKey::WebIdentityTokenFile];
    let [has_key, has_role, has_token] = credentials.map(|key| builder.get_config_value(&key).is_some());
    ensure!(
        has_key || (has_role && has_token),
        "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_ROLE_ARN and AWS_WEB_IDENTITY_TOKEN_FILE"
    );
    // A download may take hours, so it is silence that is limited. Workers retry for much longer than we do.
    let client =
        ClientOptions::new().with_allow_http(true).with_timeout_disabled().with_read_timeout(Duration::from_secs(60));
    let retry = RetryConfig { max_retries: 3, retry_timeout: Duration::from_secs(10), ..RetryConfig::default() };
    let name = url.host_str().context("it names no bucket")?;
    let bucket = builder.with_bucket_name(name).with_client_options(client).with_retry(retry).build()?;
    Ok(Arc::new(PrefixStore::new(bucket, object_store::path::Path::from_url_path(url.path())?)))
}
