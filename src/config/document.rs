//! The text of the file, and errors that name a line of it.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use toml::Spanned;
use toml::de::DeTable;

use super::text::read_text;
use crate::error::{Context, Error, Result};

pub struct Document {
    /// `None` for text that a program has made, whose lines mean nothing to anyone.
    path: Option<PathBuf>,
    /// What paths in the file are relative to.
    pub folder: PathBuf,
    text: String,
}

impl Document {
    pub fn read(path: &Path) -> Result<Self> {
        let text = read_text(path)?;
        let folder = std::path::absolute(path).or_refuse(path.display())?.with_file_name("");
        Ok(Self { path: Some(path.into()), folder, text })
    }

    pub fn generated(text: String) -> Result<Self> {
        Ok(Self { path: None, folder: std::env::current_dir().or_refuse("cannot find the working folder")?, text })
    }

    pub fn is_a_file(&self) -> bool {
        self.path.is_some()
    }

    pub fn error_at(&self, offset: usize, message: impl Display) -> Error {
        let Some(path) = &self.path else { return Error::refusal(message) };
        let line = 1 + self.text.bytes().take(offset).filter(|byte| *byte == b'\n').count();
        Error::refusal(format!("{}:{line}: {message}", path.display()))
    }

    /// The parser's own rendering quotes the line, which may hold a password.
    pub fn parse(&self) -> Result<Spanned<DeTable<'_>>> {
        DeTable::parse(&self.text).map_err(|error| {
            self.error_at(
                error.span().map_or(0, |span| span.start),
                format!("this is not valid TOML: {}. Text needs straight quotes around it", error.message()),
            )
        })
    }
}
