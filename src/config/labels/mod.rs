//! Label files, in the forms in which training tools write them.

mod label_map;
mod table;
#[cfg(test)]
mod tests;

use std::path::Path;

use super::text::read_text;
use crate::error::{Result, refuse};
use crate::model::{names_by_id, names_in, parse_yaml};
use crate::vision::Labels;
use table::{cells, id_first};

/// The keys under which YAML and JSON files hold their names.
const NAME_KEYS: [&str; 5] = ["names", "id2label", "categories", "labels", "classes"];

pub fn read_labels(path: &Path) -> Result<Labels> {
    parse_labels(&read_text(path)?).map_err(|error| {
        error
            .about(format!("{} has no labels that can be read", path.display()))
            .with_remedy("Put one on each line, in the order of the class ids")
    })
}

pub fn parse_labels(text: &str) -> Result<Labels> {
    let mut names = parse(text.trim())?;
    if names.iter().all(String::is_empty) {
        refuse!("it is empty");
    }
    // Some of PP-OCR's alphabets begin with a space, and without it every other letter would be one off.
    let is_one_space = |line: &str| line.chars().count() == 1 && line.trim().is_empty();
    let letters = names.iter().filter(|name| name.chars().count() == 1).count();
    if text.lines().next().is_some_and(is_one_space) && 2 * letters > names.len() {
        names.insert(0, String::new());
    }
    Ok(names.iter().collect())
}

fn parse(text: &str) -> Result<Vec<String>> {
    let lines: Vec<&str> = text.lines().map(str::trim).collect();
    // In an alphabet, a bracket or a quote is a letter like any other.
    if lines.iter().all(|line| line.chars().count() <= 1) {
        return Ok(lines.into_iter().map(String::from).collect());
    }
    let content: Vec<&str> = lines.iter().copied().filter(|line| !line.is_empty() && !line.starts_with('#')).collect();
    if content.first().and_then(|line| line.strip_prefix("item")).is_some_and(label_map::opens_item) {
        return names_by_id(label_map::parse(text)?);
    }
    if is_yaml(text, &content) {
        let document = parse_yaml(text)?;
        return names_in(NAME_KEYS.iter().find_map(|key| document.get(key)).unwrap_or(&document));
    }
    let rows: Vec<&str> = lines.iter().copied().filter(|line| !is_comment(line)).collect();
    if let Some(pairs) = table::numbered_names(&rows)? {
        return names_by_id(pairs);
    }
    let rows: Vec<&str> = rows.into_iter().skip_while(|row| row.is_empty()).collect();
    match table::names_column(&rows)[..] {
        [line] if line.contains(';') => cells(line, b';'),
        [line] if line.contains(',') && without_synset(line) == line => cells(line, b','),
        ref names => plain_lines(names),
    }
}

/// `#2 bin` is a name. A spreadsheet quotes a comment that has a comma in it, and Excel's own first line is `sep=;`.
fn is_comment(line: &str) -> bool {
    let text = line.trim_start_matches('"');
    ["# ", "#\t", "##", "// "].iter().any(|start| text.starts_with(start)) || text.starts_with("sep=")
}

fn is_yaml(text: &str, content: &[&str]) -> bool {
    let is_name_key = |line: &str| {
        line.split_once(':').is_some_and(|(key, _)| NAME_KEYS.contains(&key.trim_end().trim_matches(['"', '\''])))
    };
    let opens_collection = |line: &&str| line.starts_with(['[', '{']) || line.starts_with("- ") || *line == "---";
    // `[blank]` on the first line of several is a name.
    let is_bracketed_name = content.len() > 1 && content[0].ends_with(']') && !content[0].contains(',');
    text.lines().any(is_name_key) || content.first().is_some_and(opens_collection) && !is_bracketed_name
}

/// Takes off YAML's or CSV's quotes.
fn unquoted(text: &str) -> String {
    let Some(inner) = ['"', '\''].into_iter().find_map(|quote| text.strip_prefix(quote)?.strip_suffix(quote)) else {
        return text.into();
    };
    match parse_yaml(text) {
        Ok(serde_json::Value::String(name)) if !inner.contains("\"\"") => name,
        _ => inner.replace("\"\"", "\""),
    }
}

/// ImageNet's lines start with an id such as `n02123045`.
fn is_synset(word: &str) -> bool {
    word.strip_prefix('n').is_some_and(|id| id.len() == 8 && id.parse::<u32>().is_ok())
}

fn without_synset(line: &str) -> &str {
    match line.split_once([' ', '\t', ',', ':']) {
        Some((first, name)) if is_synset(first) => name.trim(),
        _ => line,
    }
}

/// A name on each line. Lines that are plainly something else are refused, since they would shift every label.
fn plain_lines(lines: &[&str]) -> Result<Vec<String>> {
    let is_markup = |line: &&str| {
        line.len() > 1 && line.contains(['{', '}', ';', '\t'])
            || ["<?", "</", "<!"].iter().any(|start| line.starts_with(start))
    };
    let is_setting = |line: &&str| line.len() > 1 && (line.contains('=') || line.contains(": ") || line.ends_with(':'));
    let mostly = |count: usize| 2 * count > lines.iter().filter(|line| !line.is_empty()).count();
    let mut odd = lines.iter().position(is_markup);
    if mostly(lines.iter().copied().filter(is_setting).count()) {
        odd = odd.or(lines.iter().position(is_setting));
    }
    let ids: Vec<usize> = lines.iter().filter_map(|line| Some(id_first(line)?.0)).collect();
    let has_cells = lines.iter().all(|line| line.is_empty() || line.contains(','));
    if mostly(ids.len()) && ids.len() > 1 && ids[0] <= 1 && (ids[1] == ids[0] + 1 || has_cells) {
        odd = lines.iter().position(|line| !line.is_empty() && id_first(line).is_none()).or(odd);
    }
    if let Some(index) = odd {
        let start: String = lines[index].chars().take(60).collect();
        refuse!("the line {start:?} fits none of the known forms of a label file");
    }
    Ok(lines.iter().map(|line| without_synset(&unquoted(line)).into()).collect())
}
