//! Brings one file into place. What has come is kept, across attempts and across runs, and the next try
//! goes on from there.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::Path;

use indicatif::ProgressBar;
use ureq::http::StatusCode;

use super::client::{self, RequestError, Retries, Server};
use crate::error::{Context, Error, Result, fail, refuse};
use crate::model::checksum::Checksum;
use crate::model::limits::MAX_MODEL_BYTES;
use crate::util::state_file::{Access, Partial};

pub const TOO_LARGE: &str = "it is larger than the limit of 2 GiB for a model file";
const WRITING: &str = "cannot write it (has the disk room?)";

pub struct Download<'a> {
    /// What the log calls the file.
    pub name: String,
    pub url: url::Url,
    pub server: Server<'a>,
    pub sha256: Option<&'a Checksum>,
    pub bytes: Option<u64>,
    /// With neither a commit nor a checksum, two parts could be of two versions, and nobody would know.
    pub may_resume: bool,
}

impl Download<'_> {
    pub fn save_as(&self, path: &Path, access: Access) -> Result<()> {
        let mut partial = Partial::open(path, access)?;
        let bar = crate::util::progress::download(self.name.clone(), self.bytes);
        // What a crash has left may be damaged, and only a checksum would tell.
        if self.sha256.is_none() {
            partial.file.set_len(0).or_fail(WRITING)?;
        }
        let mut transfer = Transfer { download: self, out: &mut partial.file, bar };
        loop {
            let has_earlier_part = transfer.length()? > 0;
            transfer.complete()?;
            let Some(expected) = self.sha256 else { break };
            let sum = transfer.out.rewind().and_then(|()| Checksum::of_file(transfer.out));
            let sum = sum.or_fail("cannot read it back")?;
            if sum == *expected {
                break;
            }
            transfer.out.set_len(0).or_fail(WRITING)?;
            if !has_earlier_part {
                let cause = format!("its SHA-256 is {sum}, not {expected}");
                match self.server {
                    Server::Hub => fail!("{cause}. Try again, and check HF_ENDPOINT and any proxy"),
                    Server::Of(_) => refuse!(
                        "{cause}. Check that the address leads to the file itself and not to a page about it, and \
                         that the checksum is that file's"
                    ),
                }
            }
            tracing::warn!("{}: the part from an earlier run was damaged, so all of it is downloaded again", self.name);
        }
        partial.move_into_place()
    }
}

/// Returns whether an earlier download is there, with that checksum if one is known.
pub fn is_intact(path: &Path, sha256: Option<&Checksum>) -> bool {
    if !path.is_file() {
        return false;
    }
    let Some(expected) = sha256 else { return true };
    let fault = match File::open(path).and_then(|file| Checksum::of_file(&file)) {
        Ok(sum) if sum == *expected => return true,
        Ok(sum) => format!("its SHA-256 is {sum}, not {expected}"),
        Err(error) => error.to_string(),
    };
    tracing::warn!("{} is damaged, and will be downloaded again: {fault}", path.display());
    false
}

struct Transfer<'a> {
    download: &'a Download<'a>,
    out: &'a mut File,
    bar: ProgressBar,
}

impl Transfer<'_> {
    fn length(&mut self) -> Result<u64> {
        self.out.seek(SeekFrom::End(0)).or_fail(WRITING)
    }

    fn start_again(&mut self) -> Result<()> {
        self.out.set_len(0).and_then(|()| self.out.rewind()).or_fail(WRITING)
    }

    /// Goes on for as long as the attempts get further.
    fn complete(&mut self) -> Result<()> {
        let mut retries = Retries::default();
        let mut furthest = self.length()?;
        while let Err(failure) = self.fetch_the_rest() {
            if self.length()? > furthest {
                retries = Retries::default();
                furthest = self.length()?;
            }
            retries.wait_after(failure, &self.download.name)?;
        }
        Ok(())
    }

    fn fetch_the_rest(&mut self) -> Result<(), RequestError> {
        if !self.download.may_resume {
            self.start_again()?;
        }
        let offset = self.length()?;
        if offset > 0 && Some(offset) == self.download.bytes {
            return Ok(());
        }
        let response = client::fetch(self.download.server, &self.download.url, offset)?;
        let range = client::header(&response, "content-range").unwrap_or_default();
        if response.status() == StatusCode::OK {
            self.start_again()?;
        } else if !range.starts_with(&format!("bytes {offset}-")) {
            self.start_again()?;
            let cause = format!("{} cannot go on from where it broke off", self.download.server.name());
            return Err(RequestError::Transient(Error::failure(cause), None));
        }
        if let Some(rest) = response.body().content_length() {
            let total = self.length()?.saturating_add(rest);
            if total > MAX_MODEL_BYTES {
                return Err(Error::refusal(TOO_LARGE).into());
            }
            self.bar.set_length(total);
        }
        self.append(response.into_body().into_reader())
    }

    fn append(&mut self, mut body: impl Read) -> Result<(), RequestError> {
        let broke_off =
            |cause: String| RequestError::Transient(Error::failure(cause).about("the transfer broke off"), None);
        let mut length = self.length()?;
        let mut buffer = vec![0; 1 << 16];
        loop {
            self.bar.set_position(length);
            let count = body.read(&mut buffer).map_err(|error| broke_off(error.to_string()))?;
            if count == 0 {
                break;
            }
            length += count as u64;
            if length > MAX_MODEL_BYTES {
                self.start_again()?;
                return Err(Error::refusal(TOO_LARGE).into());
            }
            self.out.write_all(&buffer[..count]).or_fail(WRITING)?;
        }
        match self.download.bytes {
            Some(bytes) if length < bytes => Err(broke_off(format!("{length} of {bytes} bytes have come"))),
            _ => Ok(()),
        }
    }
}
