//! The file's tables. Every key is declared when its table is opened, so that a misspelt one is
//! reported as such, and not as the absence of the right one.

use std::fmt::Display;

use toml::Spanned;
use toml::de::DeTable;

use super::document::{Document, set_twice};
use super::sources::INCLUDE;
use super::value::{Value, check_name};
use crate::error::{Error, Result};
use crate::util::spelling::key_hint;

pub struct Table<'a> {
    document: &'a Document<'a>,
    /// These are in the file's order.
    entries: Vec<Value<'a>>,
    offset: usize,
    title: String,
}

impl<'a> Table<'a> {
    fn new(document: &'a Document<'a>, table: &'a DeTable<'a>, offset: usize, title: String) -> Self {
        let entry = |(key, value): (&'a Spanned<_>, &'a Spanned<_>)| {
            let name: &'a std::borrow::Cow<str> = key.get_ref();
            Value { document, key: name, offset: key.span().start, content: value.get_ref() }
        };
        let mut entries: Vec<Value> = table.iter().map(entry).collect();
        entries.sort_by_key(|entry| entry.offset);
        Self { document, entries, offset, title }
    }

    pub fn root(document: &'a Document<'a>, parsed: &'a DeTable<'a>, keys: &[&str]) -> Result<Self> {
        Self::new(document, parsed, document.main_offset(), "the file".into()).with_keys(keys)
    }

    /// Opens a table without checking its keys. Returns `None` if the value is not a table.
    pub fn within(value: &Value<'a>) -> Option<Self> {
        Self::of(value, String::new()).ok()
    }

    pub fn values(&self) -> &[Value<'a>] {
        &self.entries
    }

    fn of(value: &Value<'a>, title: String) -> Result<Self> {
        let table = value.content.as_table().ok_or_else(|| value.wrong(format!("a table, written {title}")))?;
        Ok(Self::new(value.document, table, value.offset, title))
    }

    fn with_keys(self, keys: &[&str]) -> Result<Self> {
        for (index, entry) in self.entries.iter().enumerate() {
            if entry.key.eq_ignore_ascii_case(INCLUDE) {
                return Err(entry.error(format!("`include` is in {}. Move it above the first table", self.title)));
            }
            if !keys.iter().any(|key| key.eq_ignore_ascii_case(entry.key)) {
                let hint = key_hint(entry.key, keys);
                return Err(entry.error(format!("unknown key {:?} in {}. {hint}", entry.key, self.title)));
            }
            if self.entries[..index].iter().any(|earlier| earlier.key.eq_ignore_ascii_case(entry.key)) {
                return Err(entry.error(set_twice(entry.key)));
            }
        }
        Ok(self)
    }

    pub fn error(&self, message: impl Display) -> Error {
        self.document.error_at(self.offset, format!("{} {message}", self.title))
    }

    /// Returns the error for a table `[key.NAME]` that is missing.
    pub fn lacks(&self, key: &str, first_key: &str) -> Error {
        self.error(format!("has no {key}. Add a table [{key}.NAME] with a `{first_key}`"))
    }

    pub fn get(&self, key: &str) -> Option<&Value<'a>> {
        self.entries.iter().find(|entry| entry.key.eq_ignore_ascii_case(key))
    }

    pub fn read<T>(&self, key: &str, read: impl FnOnce(&Value<'a>) -> Result<T>) -> Result<Option<T>> {
        self.get(key).map(read).transpose()
    }

    /// What comes before a key of this table in the title of a table within it.
    fn path_above(&self) -> String {
        self.title.strip_prefix('[').map_or(String::new(), |path| path.replace(']', "."))
    }

    pub fn table(&self, key: &str, keys: &[&str]) -> Result<Option<Self>> {
        self.read(key, |value| Self::of(value, format!("[{}{key}]", self.path_above()))?.with_keys(keys))
    }

    /// The tables `[key.NAME]`, of which there may be up to `limit`.
    pub fn named_tables(&self, key: &str, keys: &[&str], limit: usize) -> Result<Vec<(String, Self)>> {
        let above = self.path_above();
        let entries = self
            .read(key, |value| Self::of(value, format!("[{above}{key}.NAME]")))?
            .map_or(Vec::new(), |table| table.entries);
        if let Some(extra) = entries.get(limit) {
            return Err(extra.error(format!("there are {} {key}, and the limit is {limit}", entries.len())));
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
