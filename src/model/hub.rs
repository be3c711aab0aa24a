//! Files from huggingface.co, kept in the same cache folder and layout as its Python client's.

use std::fmt;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Deserialize;
use sha2::{Digest, Sha256};
use ureq::http::Response;
use ureq::tls::{RootCerts, TlsConfig};

use super::source::MAX_MODEL_BYTES;
use crate::error::{Context, Error, Result, fail, refuse};
use crate::state_file::write_atomically;

/// The slowest download that is waited for, in bytes a second.
const SLOWEST_LINK: u64 = 20_000;

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct HubFile {
    pub repository: String,
    pub revision: String,
    pub file: String,
    pub sha256: Option<String>,
}

impl HubFile {
    /// From what follows `hf://`: `owner/repo/path`, or `owner/repo@revision/path`.
    pub fn parse(address: &str) -> Option<Self> {
        let (owner, rest) = address.split_once('/')?;
        let (name, file) = rest.split_once('/')?;
        let (name, revision) = name.split_once('@').unwrap_or((name, "main"));
        // These become a path in the cache, which they must not leave.
        let is_plain =
            [owner, name, revision].into_iter().chain(file.split('/')).all(|part| !["", ".", ".."].contains(&part));
        is_plain.then(|| Self {
            repository: format!("{owner}/{name}"),
            revision: revision.into(),
            file: file.into(),
            sha256: None,
        })
    }
}

impl fmt::Display for HubFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "hf://{}/{}", self.repository, self.file)
    }
}

pub struct Hub {
    folder: PathBuf,
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn hub_home() -> Option<PathBuf> {
    let cache =
        || variable("XDG_CACHE_HOME").map(PathBuf::from).or_else(|| Some(Path::new(&variable("HOME")?).join(".cache")));
    variable("HF_HOME").map(PathBuf::from).or_else(|| Some(cache()?.join("huggingface")))
}

fn is_hex(text: &str, digits: usize) -> bool {
    text.len() == digits && text.bytes().all(|digit| digit.is_ascii_hexdigit())
}

impl Hub {
    /// `state_dir` holds the files where there is no home folder, as for a service.
    pub fn new(state_dir: &Path) -> Self {
        let folder = variable("HF_HUB_CACHE").map(PathBuf::from).or_else(|| Some(hub_home()?.join("hub")));
        Self { folder: folder.unwrap_or_else(|| state_dir.join("hub")) }
    }

    fn repository_folder(&self, file: &HubFile) -> PathBuf {
        self.folder.join(format!("models--{}", file.repository.replace('/', "--")))
    }

    fn snapshot(&self, file: &HubFile, commit: &str) -> PathBuf {
        self.repository_folder(file).join("snapshots").join(commit).join(&file.file)
    }

    fn branch_file(&self, file: &HubFile) -> PathBuf {
        self.repository_folder(file).join("refs").join(&file.revision)
    }

    /// Where the file is, if it has been downloaded. Opens no connection.
    pub fn cached(&self, file: &HubFile) -> Option<PathBuf> {
        let commit = std::fs::read_to_string(self.branch_file(file)).unwrap_or_else(|_| file.revision.clone());
        Some(self.snapshot(file, commit.trim())).filter(|path| path.is_file())
    }

    /// A cached file is used without asking the hub: an appliance must not change models by itself.
    pub fn get(&self, file: &HubFile) -> Result<PathBuf> {
        if let Some(path) = self.cached(file) {
            let is_intact = |sum: &String| {
                File::open(&path).and_then(|file| copy_and_sum(file, io::sink())).is_ok_and(|found| found == *sum)
            };
            if file.sha256.as_ref().is_none_or(is_intact) {
                return Ok(path);
            }
            tracing::warn!("{} is damaged, and will be downloaded again", path.display());
        }
        if variable("HF_HUB_OFFLINE").is_some_and(|value| ["1", "true", "yes", "on"].contains(&&*value.to_lowercase()))
        {
            refuse!(
                "{file} is not in {}, and HF_HUB_OFFLINE is set. Unset it once, or copy the file there",
                self.folder.display()
            );
        }
        self.download(file).map_err(|error| error.about(format!("cannot download {file}")))
    }

    fn download(&self, file: &HubFile) -> Result<PathBuf> {
        let about = describe(file)?;
        if about.bytes > Some(MAX_MODEL_BYTES) {
            refuse!("it is larger than the limit of 2 GiB for a model file");
        }
        tracing::info!(
            "downloading {file}{}",
            about.bytes.map_or(String::new(), |bytes| format!(" ({})", indicatif::HumanBytes(bytes)))
        );
        let patience = Duration::from_secs(about.bytes.unwrap_or(MAX_MODEL_BYTES) / SLOWEST_LINK) + timeout();
        let request = authorized(agent().get(address(file, &about.commit)?.as_str()));
        let body = checked(request.config().timeout_recv_body(Some(patience)).build().call())?.into_body();
        let bar = crate::progress::download(file.repository.clone(), about.bytes);

        let path = self.snapshot(file, &about.commit);
        write_atomically(&path, |out| {
            let sum = copy_and_sum(bar.wrap_read(body.into_reader().take(MAX_MODEL_BYTES)), out)
                .or_fail("the transfer broke off; try again")?;
            match file.sha256.as_ref().or(about.sha256.as_ref()) {
                Some(expected) if *expected != sum => {
                    fail!("its SHA-256 is {sum}, not {expected}. Try again, and check HF_ENDPOINT and any proxy")
                }
                _ => Ok(()),
            }
        })?;
        if about.commit != file.revision {
            write_atomically(&self.branch_file(file), |out| {
                out.write_all(about.commit.as_bytes()).or_fail("cannot note the revision")
            })?;
        }
        Ok(path)
    }
}

struct Description {
    commit: String,
    bytes: Option<u64>,
    sha256: Option<String>,
}

/// Large files redirect to a store that knows none of this, so the redirection is not followed.
fn describe(file: &HubFile) -> Result<Description> {
    let request = authorized(agent().head(address(file, &file.revision)?.as_str()));
    let response = checked(request.config().max_redirects(0).build().call())?;
    let header = |name: &str| Some(response.headers().get(name)?.to_str().ok()?.trim_matches('"').to_string());
    let own_header = |name| header(name).filter(|_| response.status().is_success());
    Ok(Description {
        commit: header("x-repo-commit").filter(|commit| is_hex(commit, 40)).unwrap_or_else(|| file.revision.clone()),
        bytes: header("x-linked-size").or_else(|| own_header("content-length")).and_then(|bytes| bytes.parse().ok()),
        sha256: header("x-linked-etag").or_else(|| own_header("etag")).filter(|tag| is_hex(tag, 64)),
    })
}

fn address(file: &HubFile, revision: &str) -> Result<url::Url> {
    let endpoint = variable("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".into());
    let mut url = url::Url::parse(&endpoint).or_refuse("HF_ENDPOINT is not a URL")?;
    let segments = file.repository.split('/').chain(["resolve", revision]).chain(file.file.split('/'));
    url.path_segments_mut()
        .map_err(|()| Error::refusal("HF_ENDPOINT is not an http or https URL"))?
        .pop_if_empty()
        .extend(segments);
    Ok(url)
}

fn timeout() -> Duration {
    Duration::from_secs(
        variable("HF_HUB_DOWNLOAD_TIMEOUT").and_then(|seconds| seconds.parse::<u32>().ok()).map_or(30, u64::from),
    )
}

fn agent() -> ureq::Agent {
    let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier);
    let tls = tls.unversioned_rustls_crypto_provider(crate::crypto::provider()).build();
    let config = ureq::Agent::config_builder()
        .tls_config(tls)
        .timeout_connect(Some(timeout()))
        .timeout_recv_response(Some(timeout()));
    let config = config.redirect_auth_headers(ureq::config::RedirectAuthHeaders::SameHost);
    config.user_agent(concat!("tasuki/", env!("CARGO_PKG_VERSION"))).build().into()
}

fn authorized<B>(request: ureq::RequestBuilder<B>) -> ureq::RequestBuilder<B> {
    match variable("HF_TOKEN").or_else(|| std::fs::read_to_string(hub_home()?.join("token")).ok()) {
        Some(token) => request.header("authorization", format!("Bearer {}", token.trim())),
        None => request,
    }
}

fn checked<B>(response: Result<Response<B>, ureq::Error>) -> Result<Response<B>> {
    response.map_err(|error| match error {
        ureq::Error::StatusCode(404) => {
            Error::refusal("there is no such file. Check the owner, the repository and the file's name")
        }
        ureq::Error::StatusCode(401 | 403) => {
            Error::refusal("the hub refused. Check the name; for a private or gated model, set HF_TOKEN")
        }
        other => Error::failure(other).with_remedy("Check the network and the clock, or set HF_ENDPOINT to a mirror"),
    })
}

fn copy_and_sum(mut from: impl Read, mut to: impl Write) -> io::Result<String> {
    let (mut hasher, mut buffer) = (Sha256::new(), vec![0; 1 << 16]);
    loop {
        let count = from.read(&mut buffer)?;
        if count == 0 {
            return Ok(format!("{:x}", hasher.finalize()));
        }
        hasher.update(&buffer[..count]);
        to.write_all(&buffer[..count])?;
    }
}
