//! A configuration's files as one table, and errors that name a line of one of them.
//!
//! Offsets run on from each file to the next, as if they were one text. So a value's offset tells its file too.

use std::collections::HashMap;
use std::fmt::Display;
use std::ops::Range;
use std::path::Path;

use toml::Spanned;
use toml::de::{DeString, DeTable, DeValue};

use super::keys::holds_names;
use super::sources::{FileNoter, INCLUDE, Source};
use crate::error::{Error, Result};

pub struct Document<'a> {
    /// There is at least one, and later ones are merged over earlier ones.
    sources: &'a [Source],
    note: FileNoter<'a>,
}

impl<'a> Document<'a> {
    pub fn new(sources: &'a [Source], note: FileNoter<'a>) -> Self {
        Self { sources, note }
    }

    /// Returns each file with the offset at which it starts.
    fn placed_sources(&self) -> impl Iterator<Item = (usize, &'a Source)> {
        self.sources.iter().scan(0, |next, source| {
            let start = *next;
            *next += source.text.len() + 1;
            Some((start, source))
        })
    }

    fn placed_source_at(&self, offset: usize) -> (usize, &'a Source) {
        self.placed_sources().take_while(|(start, _)| *start <= offset).last().expect("the first file starts at 0")
    }

    pub fn source_at(&self, offset: usize) -> &'a Source {
        self.placed_source_at(offset).1
    }

    /// Returns the offset at which the file that includes the others starts.
    pub fn main_offset(&self) -> usize {
        self.placed_source_at(usize::MAX).0
    }

    pub fn error_at(&self, offset: usize, message: impl Display) -> Error {
        let (start, source) = self.placed_source_at(offset);
        source.error_at(offset - start, message)
    }

    /// Call this before a file that the configuration names is read.
    pub fn note_file(&self, path: &Path) {
        (self.note)(path);
    }

    pub fn parse(&self) -> Result<DeTable<'a>> {
        let mut merged = DeTable::new();
        for (start, source) in self.placed_sources() {
            let settings = source.parse()?.into_iter().filter(|(key, _)| !key.get_ref().eq_ignore_ascii_case(INCLUDE));
            merged = self.merge(merged, shifted_table(settings.collect(), start), false)?;
        }
        Ok(merged)
    }

    /// Two tables are merged key by key, and keep the earlier one's place in the order. Any other value replaces the
    /// earlier one, and so does a list.
    fn merge(&self, mut earlier: DeTable<'a>, later: DeTable<'a>, are_names: bool) -> Result<DeTable<'a>> {
        let earlier_keys = self.keys_of(&earlier, are_names)?;
        self.keys_of(&later, are_names)?;
        for (key, value) in later {
            let name = key.get_ref();
            let replaced = earlier_keys.get(&compared(name, are_names)).and_then(|same| earlier.remove_entry(same));
            let span = value.span();
            match (replaced.map(|(key, value)| (key, value.into_inner())), value.into_inner()) {
                (Some((earlier_key, DeValue::Table(below))), DeValue::Table(above)) => {
                    let table = self.merge(below, above, holds_names(name, are_names))?;
                    earlier.insert(earlier_key, Spanned::new(span, DeValue::Table(table)))
                }
                (_, content) => earlier.insert(key, Spanned::new(span, content)),
            };
        }
        Ok(earlier)
    }

    /// Returns the keys by the form in which they are compared. Two of one form are refused here, since a merge would
    /// lose one of them.
    fn keys_of(&self, table: &DeTable<'a>, are_names: bool) -> Result<HashMap<String, Spanned<DeString<'a>>>> {
        let mut keys = HashMap::new();
        for key in table.keys() {
            if let Some(twin) = keys.insert(compared(key.get_ref(), are_names), key.clone()) {
                let second = if twin.span().start > key.span().start { &twin } else { key };
                return Err(self.error_at(second.span().start, set_twice(second.get_ref())));
            }
        }
        Ok(keys)
    }
}

pub fn set_twice(key: &str) -> String {
    format!("`{key}` is set twice. Remove one")
}

/// Letter case matters in a name, and not in any other key.
pub fn compared(key: &str, is_name: bool) -> String {
    if is_name { key.into() } else { key.to_ascii_lowercase() }
}

fn shifted_span(span: Range<usize>, by: usize) -> Range<usize> {
    span.start + by..span.end + by
}

fn shifted_table(table: DeTable<'_>, by: usize) -> DeTable<'_> {
    let mut shifted = DeTable::new();
    for (key, value) in table {
        shifted.insert(Spanned::new(shifted_span(key.span(), by), key.into_inner()), shifted_value(value, by));
    }
    shifted
}

fn shifted_value(value: Spanned<DeValue<'_>>, by: usize) -> Spanned<DeValue<'_>> {
    let span = shifted_span(value.span(), by);
    let content = match value.into_inner() {
        DeValue::Table(table) => DeValue::Table(shifted_table(table, by)),
        DeValue::Array(items) => DeValue::Array(items.into_iter().map(|item| shifted_value(item, by)).collect()),
        other => other,
    };
    Spanned::new(span, content)
}
