//! Brings one file into place. What has come is kept, across attempts and across runs, and the next try
//! goes on from there.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;

use indicatif::ProgressBar;
use sha2::{Digest, Sha256};
use ureq::http::StatusCode;

use super::client::{self, FileMetadata, RequestError, Retries};
use super::file::HubFile;
use crate::error::{Context, Error, Result, fail};
use crate::model::limits::MAX_MODEL_BYTES;
use crate::util::state_file::{Access, Partial};

pub const TOO_LARGE: &str = "it is larger than the limit of 2 GiB for a model file";
const WRITING: &str = "cannot write it (has the disk room?)";

pub fn download(file: &HubFile, metadata: &FileMetadata, path: &Path, access: Access) -> Result<()> {
    let mut partial = Partial::open(path, access)?;
    let expected = file.sha256.as_ref().or(metadata.sha256.as_ref());
    let bar = crate::util::progress::download(file.repository.clone(), metadata.bytes);
    // With neither a commit nor a checksum, two parts could be of two versions, and nobody would know.
    let may_resume = metadata.commit.is_some() || expected.is_some();
    // What a crash has left may be damaged, and only a checksum would tell.
    if expected.is_none() {
        partial.file.set_len(0).or_fail(WRITING)?;
    }
    let mut transfer = Transfer { file, metadata, out: &mut partial.file, bar, may_resume };
    loop {
        let has_earlier_part = transfer.length()? > 0;
        transfer.complete()?;
        let Some(expected) = expected else { break };
        let sum = transfer.out.rewind().and_then(|()| sha256_of(&*transfer.out)).or_fail("cannot read it back")?;
        if sum == *expected {
            break;
        }
        transfer.out.set_len(0).or_fail(WRITING)?;
        if !has_earlier_part {
            fail!("its SHA-256 is {sum}, not {expected}. Try again, and check HF_ENDPOINT and any proxy");
        }
        tracing::warn!("{file}: the part from an earlier run was damaged, so all of it is downloaded again");
    }
    partial.move_into_place()
}

pub fn sha256_of(mut file: &File) -> io::Result<String> {
    let mut hasher = Sha256::new();
    io::copy(&mut file, &mut hasher)?;
    Ok(format!("{:x}", hasher.finalize()))
}

struct Transfer<'a> {
    file: &'a HubFile,
    metadata: &'a FileMetadata,
    out: &'a mut File,
    bar: ProgressBar,
    may_resume: bool,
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
            retries.wait_after(failure, self.file)?;
        }
        Ok(())
    }

    fn fetch_the_rest(&mut self) -> Result<(), RequestError> {
        if !self.may_resume {
            self.start_again()?;
        }
        let offset = self.length()?;
        if offset > 0 && Some(offset) == self.metadata.bytes {
            return Ok(());
        }
        let response = client::fetch(self.file, self.metadata.commit.as_ref().unwrap_or(&self.file.revision), offset)?;
        let range = client::header(&response, "content-range").unwrap_or_default();
        if response.status() == StatusCode::OK {
            self.start_again()?;
        } else if !range.starts_with(&format!("bytes {offset}-")) {
            self.start_again()?;
            return Err(RequestError::Transient(Error::failure("the hub cannot go on from where it broke off"), None));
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
        match self.metadata.bytes {
            Some(bytes) if length < bytes => Err(broke_off(format!("{length} of {bytes} bytes have come"))),
            _ => Ok(()),
        }
    }
}
