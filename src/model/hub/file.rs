//! The name of a file on the hub.

use std::fmt;

use serde::Deserialize;

use crate::model::checksum::Checksum;

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct HubFile {
    pub repository: String,
    pub revision: String,
    pub file: String,
    pub sha256: Option<Checksum>,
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

    pub fn at(&self, commit: &str) -> Self {
        Self { revision: commit.into(), ..self.clone() }
    }
}

/// Any other revision is a branch or a tag, which can move.
pub fn is_commit(revision: &str) -> bool {
    revision.len() == 40 && revision.bytes().all(|digit| digit.is_ascii_hexdigit())
}

impl fmt::Display for HubFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "hf://{}/{}", self.repository, self.file)
    }
}
