//! Where the bytes of blobs are: a folder, or an S3 bucket.

use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::local::LocalFileSystem;
use object_store::prefix::PrefixStore;
use object_store::signer::Signer;
use object_store::{ClientOptions, ObjectStore, RetryConfig};
use url::Url;

pub enum Storage {
    Folder(PathBuf),
    /// The endpoint, the region and the credentials come from the usual `AWS_` variables.
    Bucket {
        /// `s3://BUCKET/PREFIX`
        url: Url,
        /// With no credentials in those, it may ask the cloud for the machine's own.
        may_use_machine_role: bool,
    },
}

pub struct Opened {
    pub store: Arc<dyn ObjectStore>,
    pub signer: Option<Arc<dyn Signer>>,
}

impl Storage {
    pub(crate) fn open(&self) -> Result<Opened> {
        match self {
            Self::Folder(folder) => {
                let made = std::fs::DirBuilder::new().recursive(true).mode(0o700).create(folder);
                made.with_context(|| format!("cannot make {}", folder.display()))?;
                Ok(Opened { store: Arc::new(LocalFileSystem::new_with_prefix(folder)?.with_fsync(true)), signer: None })
            }
            Self::Bucket { url, may_use_machine_role } => {
                bucket(url, *may_use_machine_role).with_context(|| format!("cannot use {url}"))
            }
        }
    }
}

fn bucket(url: &Url, may_use_machine_role: bool) -> Result<Opened> {
    let builder = AmazonS3Builder::from_env();
    // Left to itself, the library would ask a cloud's metadata address, and act with the rights of the whole machine.
    let credentials =
        [AmazonS3ConfigKey::AccessKeyId, AmazonS3ConfigKey::RoleArn, AmazonS3ConfigKey::WebIdentityTokenFile];
    let [has_key, has_role, has_token] = credentials.map(|key| builder.get_config_value(&key).is_some());
    ensure!(
        has_key || (has_role && has_token) || may_use_machine_role,
        "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_ROLE_ARN and AWS_WEB_IDENTITY_TOKEN_FILE, or pass --machine-role"
    );
    // A download may take hours, so it is silence that is limited. Workers retry for much longer than we do.
    let client =
        ClientOptions::new().with_allow_http(true).with_timeout_disabled().with_read_timeout(Duration::from_secs(60));
    let retry = RetryConfig { max_retries: 3, retry_timeout: Duration::from_secs(10), ..RetryConfig::default() };
    let name = url.host_str().context("it names no bucket")?;
    let bucket = builder.with_bucket_name(name).with_client_options(client).with_retry(retry).build()?;
    let store = Arc::new(PrefixStore::new(bucket, object_store::path::Path::from_url_path(url.path())?));
    Ok(Opened { signer: Some(store.clone()), store })
}
