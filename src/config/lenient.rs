//! Finds a running appliance from its configuration file, whatever mistakes have been made in that file since.
//!
//! Only `state_dir`, `listen`, `token_file` and `name` matter here. A mistake elsewhere has no effect. If one of
//! these settings is itself misspelt, it is recognised by its key or by its value, and the result is marked as a guess.

use std::collections::HashSet;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};

use super::outlets::read_token;
use super::sources::{INCLUDE, MAX_FILES, absolute_folder_of};
use super::text::read_text_lossy;
use super::value::resolve_path;
use crate::error::{Result, refuse};
use crate::outlets::DEFAULT_ADDRESS;
use crate::util::secret::Secret;

/// A key or a table's name is taken for a known one if it differs by no more letters than this.
const MAX_WRONG_LETTERS: usize = 2;

pub struct LenientConfig {
    path: PathBuf,
    entries: Vec<Entry>,
}

/// One `key = value` of the file.
struct Entry {
    /// The dotted name of its table, in lower case. It is empty at the top of the file.
    table: String,
    /// In lower case.
    key: String,
    value: String,
    /// The folder of its file, which a path is relative to.
    folder: PathBuf,
}

pub struct Candidate<T> {
    pub value: T,
    /// The file does not state this in the proper way, so it may belong to another appliance.
    pub is_guess: bool,
}

impl LenientConfig {
    pub fn read(path: &Path) -> Result<Self> {
        let mut entries = Vec::new();
        add_file(path, &mut Vec::new(), &mut entries)?;
        Ok(Self { path: path.into(), entries })
    }

    /// Returns the addresses at which the appliance may listen, the likeliest first. There is at least one.
    pub fn addresses(&self) -> Result<Vec<Candidate<SocketAddr>>> {
        let stated: Vec<&Entry> = self.entries.iter().filter(|entry| entry.is("http", "listen")).collect();
        if stated.is_empty() {
            let may_be_listen = |entry: &&Entry| resembles(&entry.key, "listen") || resembles(&entry.table, "http");
            let guesses = self.entries.iter().filter(may_be_listen).filter_map(|entry| parse_address(&entry.value));
            return Ok(guesses.chain([DEFAULT_ADDRESS]).map(|value| Candidate { value, is_guess: true }).collect());
        }
        let candidate = |entry: &&Entry| match parse_address(&entry.value) {
            Some(value) => Some(Candidate { value, is_guess: stated.len() > 1 }),
            None => {
                let port: u16 = entry.value.rsplit(':').next()?.parse().ok()?;
                Some(Candidate { value: (Ipv4Addr::LOCALHOST, port).into(), is_guess: true })
            }
        };
        let candidates: Vec<_> = stated.iter().filter_map(candidate).collect();
        if !candidates.is_empty() {
            return Ok(candidates);
        }
        if stated[0].value.eq_ignore_ascii_case("off") {
            refuse!("that appliance has listen = \"off\", so it cannot be asked. Remove that line");
        }
        refuse!(
            "`listen` in {} does not say where the appliance listens. Mend it, or give --address",
            self.path.display()
        )
    }

    pub fn token(&self) -> Option<Secret> {
        let read = |entry: &Entry| read_token(&entry.path()).ok();
        let stated = self.entries.iter().filter(|entry| entry.is("http", "token_file"));
        let is_misspelt = |entry: &&Entry| {
            resembles(&entry.key, "token_file") || entry.table == "http" && entry.key.contains("token")
        };
        stated.chain(self.entries.iter().filter(is_misspelt)).find_map(read)
    }

    /// Returns whether an appliance that has this name can have been started from this file.
    pub fn may_be_named(&self, name: &str) -> bool {
        let is_stated = |entry: &Entry| (entry.table.is_empty() || entry.key == "name") && entry.value == name;
        let has_name = self.entries.iter().any(|entry| entry.is("", "name"));
        self.entries.iter().any(is_stated) || !has_name && name == super::default_name()
    }

    /// Returns the appliance's state folder, or `None` if it uses the default one.
    pub fn state_dir(&self) -> Option<Candidate<PathBuf>> {
        let stated: Vec<&Entry> = self.entries.iter().filter(|entry| entry.is("", "state_dir")).collect();
        if let [only] = stated[..] {
            return Some(Candidate { value: only.path(), is_guess: false });
        }
        // A folder that cannot be looked into is not ruled out, so that the user is told to use sudo.
        let has_been_used = |folder: &PathBuf| folder.is_dir() && folder.join("run.lock").try_exists().unwrap_or(true);
        let resembles_state_dir = |entry: &&Entry| resembles(&entry.key, "state_dir");
        let is_unknown_at_top = |entry: &&Entry| entry.table.is_empty() && entry.key != "name";
        let by_key = self.entries.iter().filter(resembles_state_dir);
        let by_place = self.entries.iter().filter(is_unknown_at_top);
        let used = by_key.clone().chain(by_place).map(Entry::path).find(has_been_used);
        let value = used.or_else(|| by_key.map(Entry::path).next())?;
        Some(Candidate { value, is_guess: true })
    }
}

impl Entry {
    fn path(&self) -> PathBuf {
        resolve_path(&self.folder, &self.value)
    }

    fn is(&self, table: &str, key: &str) -> bool {
        self.table == table && self.key == key
    }
}

/// Adds the entries of the files that it includes, and then its own in place of theirs. An include that cannot be
/// read is one more mistake that does not matter here.
fn add_file(path: &Path, seen: &mut Vec<PathBuf>, entries: &mut Vec<Entry>) -> Result<()> {
    let text = read_text_lossy(path)?;
    let folder = absolute_folder_of(path)?;
    seen.push(path.canonicalize().unwrap_or_default());
    let mut own = Vec::new();
    match text.parse() {
        Ok(root) => flatten(&root, "", &folder, &mut own),
        Err(_) => read_line_by_line(&text, &folder, &mut own),
    }
    let includes: Vec<Entry> = own.extract_if(.., |entry| entry.key == INCLUDE).collect();
    for include in includes.iter().map(Entry::path) {
        let is_new = include.canonicalize().is_ok_and(|real_path| real_path.is_file() && !seen.contains(&real_path));
        if is_new && seen.len() <= MAX_FILES {
            add_file(&include, seen, entries).ok();
        }
    }
    let own_keys: HashSet<(&str, &str)> = own.iter().map(|entry| (&*entry.table, &*entry.key)).collect();
    entries.retain(|earlier| !own_keys.contains(&(&*earlier.table, &*earlier.key)));
    entries.extend(own);
    Ok(())
}

fn resembles(written: &str, known: &str) -> bool {
    strsim::damerau_levenshtein(written, known) <= MAX_WRONG_LETTERS
}

fn parse_address(text: &str) -> Option<SocketAddr> {
    text.to_lowercase().replace("localhost:", "127.0.0.1:").parse().ok()
}

fn joined(table: &str, key: &str) -> String {
    if table.is_empty() { key.to_lowercase() } else { format!("{table}.{}", key.to_lowercase()) }
}

fn flatten(table: &toml::Table, table_name: &str, folder: &Path, entries: &mut Vec<Entry>) {
    for (key, value) in table {
        let mut add = |value: String| {
            entries.push(Entry { table: table_name.into(), key: key.to_lowercase(), value, folder: folder.into() })
        };
        match value {
            toml::Value::Table(inner) => flatten(inner, &joined(table_name, key), folder, entries),
            toml::Value::Array(items) => {
                // A list of one is what `[[http]]` or `listen = ["…"]` makes of a setting.
                if items.len() == 1 || key.eq_ignore_ascii_case(INCLUDE) {
                    for item in items {
                        flatten(&toml::Table::from_iter([(key.clone(), item.clone())]), table_name, folder, entries);
                    }
                }
            }
            toml::Value::String(text) => add(text.trim().into()),
            other => add(other.to_string()),
        }
    }
}

/// A parser's own recovery lets one unclosed bracket or quote swallow the lines after it, so each line is read alone.
fn read_line_by_line(text: &str, folder: &Path, entries: &mut Vec<Entry>) {
    // The list of includes may span lines, so the part before the first table is read as a whole if it can be.
    let top = text.find("\n[").map_or("", |end| &text[..end]);
    let mut rest = text;
    if let Ok(parsed) = top.parse::<toml::Table>()
        && parsed.contains_key(INCLUDE)
    {
        flatten(&parsed, "", folder, entries);
        rest = &text[top.len()..];
    }
    let mut table = String::new();
    for line in rest.lines().map(str::trim) {
        if let Ok(parsed) = line.parse::<toml::Table>()
            && !line.starts_with('[')
        {
            flatten(&parsed, &table, folder, entries);
            continue;
        }
        let line = line.split('#').next().unwrap_or_default().trim();
        let is_header = line.starts_with('[') || line.ends_with(']') && !line.contains('=');
        if is_header {
            table = line.trim_matches(['[', ']', ' ', '"', '\'']).to_lowercase();
        } else if let Some((dotted_key, value)) = line.split_once(['=', ':', ' ', '\t']) {
            let path = joined(&table, dotted_key);
            let (table, key) = path.rsplit_once('.').unwrap_or(("", &path));
            let value = value.trim_matches(['=', ':', ' ', '\t', ',', ';', '"', '\'', '`', '“', '”', '‘', '’']);
            entries.push(Entry { table: table.into(), key: key.into(), value: value.into(), folder: folder.into() });
        }
    }
}

#[test]
fn the_default_address_comes_last_and_only_where_the_file_has_no_listen() {
    let addresses = |text: &str| {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        let candidates = LenientConfig::read(file.path()).unwrap().addresses()?;
        Result::Ok(candidates.iter().map(|candidate| candidate.value.port()).collect::<Vec<_>>())
    };
    assert_eq!(addresses("fsp = 1").unwrap(), [8420]);
    assert_eq!(addresses("[http]\nlisen = 'localhost:9000'").unwrap(), [9000, 8420]);
    assert_eq!(addresses("a = [\n[http]\nlisten = '[::1]:9000' # b").unwrap(), [9000]);
    for listen in ["'off'", "off", "'127.0.0.1:9o00'", "true"] {
        let refused: Result<_> = addresses(&format!("[http]\nlisten = {listen}"));
        assert!(refused.unwrap_err().is_refusal(), "{listen}");
    }
}
