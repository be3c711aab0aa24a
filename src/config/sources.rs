//! A configuration file and the files that it includes, in the order in which they are merged.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::syntax::plain_cause;
use super::text::{decode_text, read_bytes};
use super::value::resolve_path;
use crate::error::{Context, Error, Result};

pub const INCLUDE: &str = "include";
const MAX_DEPTH: usize = 8;
pub const MAX_FILES: usize = 64;

/// It is told of each file before that is read, also of one that does not exist.
pub type FileNoter<'a> = &'a dyn Fn(&Path);

/// One file of a configuration.
pub struct Source {
    /// `None` for text that a program has made, whose lines mean nothing to anyone.
    pub path: Option<PathBuf>,
    /// What paths in the file are relative to.
    pub folder: PathBuf,
    /// The file as it is on the disk.
    pub bytes: Vec<u8>,
    pub text: String,
}

impl Source {
    fn read(path: &Path) -> Result<Self> {
        let bytes = read_bytes(path)?;
        let text = decode_text(&bytes, path)?;
        Ok(Self { path: Some(path.into()), folder: absolute_folder_of(path)?, bytes, text })
    }

    pub fn generated(text: String) -> Result<Self> {
        let folder = std::env::current_dir().or_refuse("cannot find the working folder")?;
        Ok(Self { path: None, folder, bytes: text.clone().into(), text })
    }

    pub fn error_at(&self, offset: usize, message: impl Display) -> Error {
        let Some(path) = &self.path else { return Error::refusal(message) };
        let line = 1 + self.text.bytes().take(offset).filter(|byte| *byte == b'\n').count();
        Error::refusal(format!("{}:{line}: {message}", path.display()))
    }

    /// The parser's own rendering quotes the line, which may hold a password.
    pub fn parse(&self) -> Result<DeTable<'_>> {
        DeTable::parse(&self.text).map(Spanned::into_inner).map_err(|error| {
            let span = error.span().unwrap_or_default();
            let found = self.text.get(span.clone()).unwrap_or_default();
            let next = self.text.get(span.start..).and_then(|rest| rest.chars().next());
            let cause = plain_cause(error.message(), found, next).unwrap_or(error.message());
            self.error_at(span.start, format!("this is not valid TOML: {cause}"))
        })
    }

    /// Returns the files that it includes, each with its place in the text.
    fn includes(&self) -> Result<Vec<Spanned<PathBuf>>> {
        let root = self.parse()?;
        let mut includes = Vec::new();
        for (_, value) in root.iter().filter(|(key, _)| key.get_ref().eq_ignore_ascii_case(INCLUDE)) {
            let items = match value.get_ref() {
                DeValue::Array(items) => &items[..],
                _ => std::slice::from_ref(value),
            };
            for item in items {
                let name = item.get_ref().as_str().map(str::trim).unwrap_or_default();
                if name.is_empty() || name.contains("://") {
                    let message = "`include` must be a list of files on this machine, such as [\"site.toml\"]";
                    return Err(self.error_at(item.span().start, message));
                }
                includes.push(Spanned::new(item.span(), resolve_path(&self.folder, name)));
            }
        }
        Ok(includes)
    }
}

/// Symbolic links are not followed, so that a path beside a mounted ConfigMap's file outlasts a change of it.
pub fn absolute_folder_of(file: &Path) -> Result<PathBuf> {
    Ok(std::path::absolute(file).or_refuse(file.display())?.with_file_name(""))
}

/// Returns the files with each one after those that it includes.
pub fn read(path: &Path, note: FileNoter) -> Result<Vec<Source>> {
    note(path);
    with_includes(Source::read(path)?, note)
}

pub fn with_includes(main: Source, note: FileNoter) -> Result<Vec<Source>> {
    let mut reader = Reader { note, finished: Vec::new(), chain: Vec::new(), seen: Vec::new() };
    reader.add(main)?;
    Ok(reader.finished)
}

struct Reader<'a> {
    note: FileNoter<'a>,
    finished: Vec<Source>,
    /// The files whose includes are being read, the outermost first.
    chain: Vec<PathBuf>,
    /// These have no symbolic links in them, so that a file is known under any of its names.
    seen: Vec<PathBuf>,
}

impl Reader<'_> {
    fn add(&mut self, source: Source) -> Result<()> {
        self.chain.push(source.path.clone().unwrap_or_default());
        for include in source.includes()? {
            let path = include.get_ref();
            let refused = |cause: String| {
                source.error_at(include.span().start, format!("cannot include {}: {cause}", path.display()))
            };
            if self.is_new(path).map_err(refused)? {
                self.add(Source::read(path)?)?;
            }
        }
        self.chain.pop();
        self.finished.push(source);
        Ok(())
    }

    /// A file that two others include counts only where it comes first. Otherwise it would undo what the first of
    /// them has set. The error says why the file cannot be included.
    fn is_new(&mut self, path: &Path) -> Result<bool, String> {
        (self.note)(path);
        let real_path = path
            .canonicalize()
            .map_err(|cause| format!("{cause}. Check `include`: paths are relative to this file"))?;
        if !real_path.is_file() {
            return Err("it is not a file. Name each file that is to be included".into());
        }
        let chain = self.chain.iter().map(|link| link.display().to_string()).collect::<Vec<_>>().join(" includes ");
        if self.chain.iter().any(|link| link.canonicalize().is_ok_and(|link| link == real_path)) {
            return Err(format!("the includes are circular, since {chain} includes it. Remove one"));
        }
        if self.seen.contains(&real_path) {
            return Ok(false);
        }
        if self.chain.len() > MAX_DEPTH {
            return Err(format!("includes may be {MAX_DEPTH} deep, and this is too deep: {chain} includes it"));
        }
        if self.seen.len() == MAX_FILES {
            return Err(format!("a configuration may include {MAX_FILES} files. Join some"));
        }
        self.seen.push(real_path);
        Ok(true)
    }
}
