//! The file's tables. Every key is declared when its table is opened, so that a misspelt one is
//! reported as such, and not as the absence of the right one.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use toml::Spanned;
use toml::de::DeTable;

use super::text::read_text;
use super::value::{Value, check_name};
use crate::error::{Context, Error, Result};
use crate::spelling::nearest;

pub struct Document {
    path: PathBuf,
    /// What paths in the file are relative to.
    pub folder: PathBuf,
    text: String,
}

impl Document {
    pub fn read(path: &Path) -> Result<Self> {
        let text = read_text(path)?;
        let folder = std::path::absolute(path).or_refuse(path.display())?.with_file_name("");
        Ok(Self { path: path.into(), folder, text })
    }

    pub fn error_at(&self, offset: usize, message: impl Display) -> Error {
        let line = 1 + self.text.bytes().take(offset).filter(|byte| *byte == b'\n').count();
        Error::refusal(format!("{}:{line}: {message}", self.path.display()))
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

    pub fn root<'a>(&'a self, parsed: &'a Spanned<DeTable<'a>>, keys: &[&str]) -> Result<Table<'a>> {
        Table::new(self, parsed.get_ref(), 0, "the file".into()).with_keys(keys)
    }
}

pub struct Table<'a> {
    document: &'a Document,
    /// In the file's order.
    entries: Vec<Value<'a>>,
    offset: usize,
    title: String,
}

impl<'a> Table<'a> {
    fn new(document: &'a Document, table: &'a DeTable<'a>, offset: usize, title: String) -> Self {
        let entry = |(key, value): (&'a Spanned<_>, &'a Spanned<_>)| {
            let name: &'a std::borrow::Cow<str> = key.get_ref();
            Value { document, key: name, offset: key.span().start, content: value.get_ref() }
        };
        let mut entries: Vec<Value> = table.iter().map(entry).collect();
        entries.sort_by_key(|entry| entry.offset);
        Self { document, entries, offset, title }
    }

    fn of(value: &Value<'a>, title: String) -> Result<Self> {
        let table = value.content.as_table().ok_or_else(|| value.wrong(format!("a table, written {title}")))?;
        Ok(Self::new(value.document, table, value.offset, title))
    }

    fn with_keys(self, keys: &[&str]) -> Result<Self> {
        for (index, entry) in self.entries.iter().enumerate() {
            if !keys.iter().any(|key| key.eq_ignore_ascii_case(entry.key)) {
                let nearest = nearest(entry.key, keys.iter().copied()).unwrap_or_default();
                return Err(
                    entry.error(format!("unknown key {:?} in {}. The nearest is `{nearest}`", entry.key, self.title))
                );
            }
            if self.entries[..index].iter().any(|earlier| earlier.key.eq_ignore_ascii_case(entry.key)) {
                return Err(entry.error(format!("`{}` is set twice. Remove one", entry.key)));
            }
        }
        Ok(self)
    }

    pub fn error(&self, message: impl Display) -> Error {
        self.document.error_at(self.offset, format!("{} {message}", self.title))
    }

    pub fn get(&self, key: &str) -> Option<&Value<'a>> {
        self.entries.iter().find(|entry| entry.key.eq_ignore_ascii_case(key))
    }

    pub fn read<T>(&self, key: &str, read: impl FnOnce(&Value<'a>) -> Result<T>) -> Result<Option<T>> {
        self.get(key).map(read).transpose()
    }

    pub fn table(&self, key: &str, keys: &[&str]) -> Result<Option<Self>> {
        self.read(key, |value| Self::of(value, format!("[{key}]"))?.with_keys(keys))
    }

    /// The tables `[key.NAME]`, of which there may be up to `limit`. The file itself needs at least one.
    pub fn named_tables(&self, key: &str, keys: &[&str], limit: usize) -> Result<Vec<(String, Self)>> {
        let above = self.title.strip_prefix('[').map_or(String::new(), |path| path.replace(']', "."));
        let entries = self
            .read(key, |value| Self::of(value, format!("[{above}{key}.NAME]")))?
            .map_or(Vec::new(), |table| table.entries);
        if let Some(extra) = entries.get(limit) {
            return Err(extra.error(format!("there are {} {key}, and the limit is {limit}", entries.len())));
        }
        if entries.is_empty() && above.is_empty() {
            return Err(self.error(format!("has no {key}. Add a table [{key}.NAME] with a `{}`", keys[0])));
        }
        let named = |entry: &Value<'a>| {
            let name = check_name(entry.key).map_err(|error| entry.error(error))?;
            Ok((
                name,
                Self::of(
                    entry,
                    format!("[{above}{key}.{}]", if entry.content.is_table() { entry.key } else { "NAME" }),
                )?
                .with_keys(keys)?,
            ))
        };
        entries.iter().map(named).collect()
    }
}
