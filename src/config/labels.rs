//! Label files: a name on each line, `id name` lines, or Ultralytics' YAML.

use std::path::Path;

use super::text::read_text;
use crate::error::{Result, refuse};
use crate::model::{names_by_id, names_from_text};
use crate::vision::Labels;

pub fn read_labels(path: &Path) -> Result<Labels> {
    match parse(&read_text(path)?) {
        Some(names) if !names.is_empty() => Ok(names.iter().collect()),
        _ => refuse!(
            "{} has no labels that can be read. Put one on each line, in the order of the class ids",
            path.display()
        ),
    }
}

fn unquoted(text: &str) -> String {
    let text = text.trim();
    ['"', '\''].into_iter().find_map(|quote| text.strip_prefix(quote)?.strip_suffix(quote)).unwrap_or(text).into()
}

/// `3 cat`, `3: cat` or `3,cat`.
fn numbered(line: &str) -> Option<(usize, String)> {
    let (id, name) = line.trim().split_once([' ', '\t', ':', ','])?;
    Some((id.parse().ok()?, unquoted(name)))
}

fn parse(text: &str) -> Option<Vec<String>> {
    let text = text.trim();
    if text.starts_with(['[', '{']) {
        return names_from_text(text);
    }
    if let Some((_, names)) = format!("\n{text}").split_once("\nnames:") {
        return parse_yaml_names(names);
    }
    // "20 km/h" and "30 km/h" are names: ids start at 0 or 1.
    let pairs = text.lines().filter(|line| !line.trim().is_empty()).map(numbered).collect::<Option<Vec<_>>>();
    match pairs.filter(|pairs| pairs.iter().any(|(id, _)| *id <= 1)) {
        Some(pairs) => names_by_id(pairs),
        None => Some(text.lines().map(|line| line.trim().to_string()).collect()),
    }
}

fn parse_yaml_names(after_key: &str) -> Option<Vec<String>> {
    let uncommented = after_key
        .lines()
        .map(|line| line.split(" #").next().unwrap_or(line).trim_end())
        .filter(|line| !line.is_empty() && !line.starts_with('#'));
    let block: Vec<&str> =
        uncommented.take_while(|line| line.starts_with([' ', '\t', '-', '[', ']'])).map(str::trim).collect();
    let joined = block.join(" ");
    if let Some(items) = joined.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
        return names_from_text(&joined)
            .filter(|_| items.trim().starts_with(['"', '\'']))
            .or_else(|| Some(items.split(',').map(unquoted).collect()));
    }
    if joined.starts_with('{') {
        return names_from_text(&joined);
    }
    let item = |(index, line): (usize, &&str)| {
        line.strip_prefix("- ").map(|name| (index, unquoted(name))).or_else(|| numbered(line))
    };
    names_by_id(block.iter().enumerate().map(item).collect::<Option<_>>()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_gives_the_same_labels() {
        let forms = [
            "猫\ntraffic light \n\n\n",
            "0 猫\n1\ttraffic light",
            "1: traffic light\n0: 猫",
            "path: ../x\nnames:\n  0: 猫 # cat\n  1: 'traffic light'\n\ndownload: |\n  x",
            "names:\n- 猫\n- \"traffic light\"\nnc: 2",
            "nc: 2\nnames: ['猫',\n  'traffic light']  # all",
            "names: [猫, traffic light]",
            r#"["猫", "traffic light"]"#,
        ];
        for form in forms {
            assert_eq!(parse(form).unwrap(), ["猫", "traffic light"], "{form}");
        }
        assert_eq!(parse("20 km/h\n30 km/h").unwrap(), ["20 km/h", "30 km/h"]);
    }
}
