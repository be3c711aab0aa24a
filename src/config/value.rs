//! One value of the file, read as what its key needs.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::time::Duration;

use toml::de::DeValue;

use super::document::Document;
use crate::error::{Error, Result, refuse};
use crate::pipeline::FPS_RANGE;
use crate::util::secret::may_be_an_address;
use crate::util::spelling::{hint, nearest};

#[derive(Clone, Copy)]
pub struct Value<'a> {
    pub document: &'a Document<'a>,
    pub key: &'a str,
    pub offset: usize,
    pub content: &'a DeValue<'a>,
}

pub fn is_name_letter(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || letter == '_' || letter == '-'
}

pub fn check_name(name: &str) -> Result<String> {
    if !(1..=128).contains(&name.len()) || !name.chars().all(is_name_letter) {
        refuse!("the name {name:?} cannot go into a topic. Use up to 128 of A-Z, a-z, 0-9, _ and -");
    }
    Ok(name.into())
}

pub fn resolve_path(folder: &Path, text: &str) -> PathBuf {
    let at_home = Path::new(text).strip_prefix("~").ok().zip(std::env::home_dir());
    at_home.map_or_else(|| folder.join(text), |(rest, home)| home.join(rest))
}

impl<'a> Value<'a> {
    pub fn error(&self, message: impl Display) -> Error {
        self.document.error_at(self.offset, message)
    }

    pub fn wrong(&self, needed: impl Display) -> Error {
        let found = match self.content {
            DeValue::Integer(number) => number.to_string(),
            DeValue::Float(number) => number.to_string(),
            DeValue::Boolean(flag) => flag.to_string(),
            // A URL may hold a password.
            DeValue::String(text) if !text.contains(['@', ':', '=']) => format!("{text:?}"),
            other => format!("this {}", other.type_str()),
        };
        self.error(format!("`{}` must be {needed}, not {found}", self.key))
    }

    pub fn text(&self) -> Result<&'a str> {
        self.content
            .as_str()
            .map(str::trim)
            .filter(|text| !text.is_empty() && !text.contains('\0'))
            .ok_or_else(|| self.wrong("some text in quotes"))
    }

    pub fn is_word(&self, word: &str) -> bool {
        self.text().is_ok_and(|text| text.eq_ignore_ascii_case(word))
    }

    pub fn name(&self) -> Result<String> {
        check_name(self.text()?).map_err(|error| self.error(error))
    }

    pub fn flag(&self) -> Result<bool> {
        self.content.as_bool().ok_or_else(|| self.wrong("true or false"))
    }

    fn any_number(&self) -> Option<f64> {
        match self.content {
            DeValue::Integer(number) => {
                i64::from_str_radix(number.as_str(), number.radix()).ok().map(|number| number as f64)
            }
            DeValue::Float(number) => number.as_str().parse().ok(),
            _ => None,
        }
    }

    pub fn number(&self, range: RangeInclusive<f64>) -> Result<f64> {
        self.any_number()
            .filter(|number| range.contains(number))
            .ok_or_else(|| self.wrong(format!("a number from {} to {}", range.start(), range.end())))
    }

    pub fn whole(&self, range: RangeInclusive<usize>) -> Result<usize> {
        let whole =
            self.any_number().filter(|number| number.fract() == 0.0 && *number >= 0.0).map(|number| number as usize);
        whole
            .filter(|number| range.contains(number))
            .ok_or_else(|| self.wrong(format!("a whole number from {} to {}", range.start(), range.end())))
    }

    pub fn fps(&self) -> Result<f64> {
        self.number(FPS_RANGE)
    }

    /// Reads a time such as "10s" or "2 min". A bare number counts seconds.
    pub fn duration(&self, range: RangeInclusive<Duration>) -> Result<Duration> {
        let from_number = self.any_number().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        let from_text = || humantime::parse_duration(&self.text().ok()?.to_lowercase()).ok();
        from_number.or_else(from_text).filter(|duration| range.contains(duration)).ok_or_else(|| {
            let min = humantime::format_duration(*range.start());
            let max = humantime::format_duration(*range.end());
            self.wrong(format!("a time from \"{min}\" to \"{max}\""))
        })
    }

    /// Reads a size such as "256MiB" or "1.5 GB". A bare number counts bytes.
    pub fn size(&self, min_bytes: u64) -> Result<u64> {
        const UNITS: [(&str, f64); 11] = [
            ("", 1.0),
            ("b", 1.0),
            ("kb", 1e3),
            ("mb", 1e6),
            ("gb", 1e9),
            ("k", 1024.0),
            ("kib", 1024.0),
            ("m", 1_048_576.0),
            ("mib", 1_048_576.0),
            ("g", 1_073_741_824.0),
            ("gib", 1_073_741_824.0),
        ];
        let from_text = || {
            let text = self.text().ok()?.to_lowercase();
            UNITS.iter().find_map(|(unit, bytes)| Some(text.strip_suffix(unit)?.trim().parse::<f64>().ok()? * bytes))
        };
        let bytes = self.any_number().or_else(from_text).filter(|bytes| (min_bytes as f64..=1e13).contains(bytes));
        bytes
            .map(|bytes| bytes as u64)
            .ok_or_else(|| self.wrong(format!("a size of {} KiB or more, such as \"256MiB\"", min_bytes >> 10)))
    }

    /// Returns the index of the value in `names`. Letter case matters only where two names differ in nothing else.
    pub fn one_of<'n>(&self, kind: &str, names: impl Iterator<Item = &'n str> + Clone) -> Result<usize> {
        let name = self.text()?;
        let found = names
            .clone()
            .position(|known| known == name)
            .or_else(|| names.clone().position(|known| known.eq_ignore_ascii_case(name)));
        found.ok_or_else(|| self.error(format!("there is no {kind} {name:?}. {}", hint(name, names))))
    }

    pub fn choice<T: Copy>(&self, choices: &[(&str, T)]) -> Result<T> {
        let names = || choices.iter().map(|(name, _)| *name);
        let needed = format!("one of {}", names().collect::<Vec<_>>().join(", "));
        let text = self.text().map_err(|_| self.wrong(&needed))?.replace('_', "-");
        let found = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(&text));
        found.map(|(_, choice)| *choice).ok_or_else(|| match nearest(&text, names()) {
            Some(nearest) => self.wrong(needed).with_remedy(format!("The nearest is {nearest:?}")),
            None => self.wrong(needed),
        })
    }

    pub fn choice_or_auto<T: Copy>(&self, choices: &[(&str, T)]) -> Result<Option<T>> {
        self.choice(
            &std::iter::once(("auto", None))
                .chain(choices.iter().map(|(name, choice)| (*name, Some(*choice))))
                .collect::<Vec<_>>(),
        )
    }

    /// Returns the folder that a path in this value is relative to.
    pub fn folder(&self) -> &'a Path {
        &self.document.source_at(self.offset).folder
    }

    pub fn path(&self) -> Result<PathBuf> {
        let path = resolve_path(self.folder(), self.text()?);
        self.document.note_file(&path);
        Ok(path)
    }

    pub fn existing_path(&self) -> Result<PathBuf> {
        let path = self.path()?;
        if !path.exists() {
            let shown = if may_be_an_address(self.text()?) { "the file".into() } else { path.to_string_lossy() };
            return Err(self.error(format!(
                "{shown} does not exist. Check `{}`: paths are relative to {}",
                self.key,
                if self.document.source_at(self.offset).path.is_some() { "this file" } else { "the working folder" }
            )));
        }
        Ok(path)
    }

    /// The secret itself may have been written in place of the file's name, so that is not quoted.
    pub fn file_of_secrets(&self) -> Result<PathBuf> {
        self.existing_path().map_err(|_| {
            self.error(format!(
                "the file does not exist. `{}` is a file's path, relative to this file, and not its content",
                self.key
            ))
        })
    }

    /// A single value stands for a list of one.
    pub fn items(&self) -> Vec<Self> {
        match self.content.as_array() {
            Some(items) => {
                items.iter().map(|item| Self { offset: item.span().start, content: item.get_ref(), ..*self }).collect()
            }
            None => vec![*self],
        }
    }

    pub fn list<T>(&self, read: impl Fn(&Self) -> Result<T>) -> Result<Vec<T>> {
        self.items().iter().map(read).collect()
    }
}
