//! Which of a folder's files are played, and in what order.

use std::cmp::Ordering;
use std::path::{Path, PathBuf};

use super::picture::{FORMAT_NAMES, FileKind, is_named_as_picture};
use crate::error::{Context, Result, refuse};

/// A message names this many of the files that are left out.
const MAX_NAMED: usize = 5;
/// A number with this many digits is a Unix time, so a point after it starts a fraction of a second.
const UNIX_TIME_DIGITS: usize = 10;
const FRACTION_DIGITS: usize = 9;

pub struct Listing {
    /// These are in the order in which they are played. There is at least one.
    pub pictures: Vec<PathBuf>,
    others: Vec<PathBuf>,
}

impl Listing {
    pub fn of(folder: &Path) -> Result<Self> {
        let entries = folder.read_dir().or_refuse(format!("cannot read {}", folder.display()))?;
        let mut names: Vec<Name> = entries.flatten().map(|entry| Name::of(entry.path())).collect();
        names.sort_by(Name::compare);
        let (pictures, others) = names.into_iter().map(|name| name.path).partition(|path| is_played(path));
        let listing = Self { pictures, others };
        if listing.pictures.is_empty() {
            let others = listing.left_out().map_or(String::new(), |names| format!(", only {names}"));
            refuse!("{} has no pictures{others}. Put {FORMAT_NAMES} files directly in it", folder.display());
        }
        Ok(listing)
    }

    /// Names what is not played: files that are no pictures, hidden files and other folders.
    pub fn left_out(&self) -> Option<String> {
        let named =
            self.others.iter().take(MAX_NAMED).map(|path| format!("{:?}", path.file_name().unwrap_or_default()));
        let names = named.collect::<Vec<_>>().join(", ");
        match self.others.len() {
            0 => None,
            1..=MAX_NAMED => Some(names),
            count => Some(format!("{names} and {} more", count - MAX_NAMED)),
        }
    }
}

fn is_played(path: &Path) -> bool {
    // macOS leaves a hidden `._name.jpg` beside each picture that it copies.
    let is_hidden = path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
    // A name that tells saves opening each of what may be a million files.
    !is_hidden && path.is_file() && (is_named_as_picture(path) || FileKind::of_file(path) != FileKind::Other)
}

struct Name {
    /// This is in lower case and has no extension, so that `a.jpg` comes before `a (2).jpg` and `A-3.PNG`.
    key: String,
    path: PathBuf,
}

impl Name {
    fn of(path: PathBuf) -> Self {
        let name = if is_named_as_picture(&path) { path.file_stem() } else { path.file_name() };
        Self { key: with_whole_fractions(&name.unwrap_or_default().to_string_lossy().to_lowercase()), path }
    }

    fn compare(&self, other: &Self) -> Ordering {
        alphanumeric_sort::compare_str(&self.key, &other.key).then_with(|| self.path.cmp(&other.path))
    }
}

/// Pads the fraction of a Unix time with zeros. As whole numbers, `.5` would come before `.25`.
fn with_whole_fractions(name: &str) -> String {
    let mut parts = Vec::new();
    let mut follows_time = false;
    for part in name.split('.') {
        if follows_time {
            let (fraction, rest) = part.split_at(part.bytes().take_while(u8::is_ascii_digit).count());
            parts.push(format!("{fraction:0<FRACTION_DIGITS$}{rest}"));
        } else {
            parts.push(part.into());
        }
        follows_time = part.bytes().rev().take_while(u8::is_ascii_digit).count() >= UNIX_TIME_DIGITS;
    }
    parts.join(".")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_in_the_order_of_their_numbers() {
        let orders: [&[&str]; 7] = [
            &["1.jpg", "2.jpg", "10.jpg", "100.jpg", "200.jpg"],
            &["frame_2.png", "Frame_3.PNG", "frame_10.png", "FRAME_11.jpg"],
            &["cam2_9.jpg", "cam2_10.jpg", "cam10_1.jpg"],
            &["0.jpg", "008.jpg", "9.jpg", "0010.jpg", "11.jpg", "99999999999999999999999999999999999999999.jpg"],
            &["gate.jpg", "gate (2).jpg", "gate (10).jpg"],
            &["t1767225600.125.jpg", "t1767225600.25.jpg", "t1767225600.5.jpg", "t1767225601.0.jpg"],
            &["clip.1.9.jpg", "clip.1.10.jpg", "clip.2", "clip.10"],
        ];
        for order in orders {
            let mut names: Vec<Name> = order.iter().rev().map(|name| Name::of(name.into())).collect();
            names.sort_by(Name::compare);
            assert_eq!(names.iter().map(|name| name.path.to_str().unwrap()).collect::<Vec<_>>(), order);
        }
    }
}
