//! Labels in rows and columns, as people type them and as spreadsheets save them: under a title, with empty rows,
//! and with every row padded to the same number of cells.

use super::{is_synset, unquoted, without_synset};
use crate::error::{Context, Result, refuse};

const DELIMITERS: [char; 3] = [',', ';', '\t'];
/// A table starts within this many rows that are not empty.
const MAX_TITLE_ROWS: usize = 10;
const ID_TITLES: [&str; 6] = ["id", "index", "class_id", "classid", "label_id", "number"];
/// A column whose title has one of these words holds ids if it holds numbers from 0 or 1.
const WORDS_FOR_IDS: [&str; 9] = ["id", "index", "idx", "no", "no.", "nr", "nr.", "number", "cls"];
const NAME_TITLES: [&str; 7] = ["display_name", "name", "class_name", "label_name", "label", "class", "category"];
/// Above a single column, these are a title. `name` or `label` may well be a class there.
const LIST_TITLES: [&str; 5] = ["classes", "labels", "class_name", "class_names", "display_name"];

type NumberedNames = Vec<(usize, String)>;

/// Returns `None` if the lines are no table that tells each name's id.
pub fn numbered_names(lines: &[&str]) -> Result<Option<NumberedNames>> {
    let rows: Vec<&str> = lines.iter().copied().filter(|line| !is_empty_row(line)).collect();
    let starts = 0..rows.len().min(MAX_TITLE_ROWS + 1);
    // A row with an id is data, even if its name is also a column's title.
    let is_data = |row: &str| id_first(row).or_else(|| id_last(row)).is_some_and(|(id, _)| id <= 1);
    let above_data = starts.clone().take_while(|start| !is_data(rows[*start]));
    // A title such as `Name,Our classes` may stand above the row that has the columns' titles.
    let mut candidates: Vec<usize> = above_data.collect();
    candidates.sort_by_key(|start| !rows[*start].split(DELIMITERS).any(|cell| ID_TITLES.contains(&&*as_title(cell))));
    for start in candidates {
        if let Some(names) = under_column_titles(rows[start], &rows[start + 1..])? {
            return Ok(Some(names));
        }
    }
    let rows: Vec<&str> = rows.into_iter().filter(|row| !is_remark(row)).collect();
    Ok(starts.into_iter().find_map(|start| {
        let (titles, rows) = rows.split_at_checked(start)?;
        [id_and_name_of_several_cells, id_first, id_last]
            .into_iter()
            .find_map(|split| under_any_title(titles, rows, split))
    }))
}

/// In a table, `#` needs no space after it. A spreadsheet's errors, such as `#N/A` and `#REF!`, start with it too.
fn is_remark(row: &str) -> bool {
    let first_cell = row.split(DELIMITERS).next().unwrap_or_default();
    let is_error = first_cell == "#N/A" || first_cell.ends_with(['!', '?']) && first_cell.to_uppercase() == first_cell;
    // `#1 bin,0` is a name and its id.
    let is_name = row.strip_prefix('#').is_some_and(|rest| rest.starts_with(|letter: char| letter.is_ascii_digit()))
        && id_in_cell(&first_cell[1..]).is_none()
        && id_last(row).is_some();
    row.starts_with('#') && !is_error && !is_name
}

fn is_empty_row(line: &str) -> bool {
    line.chars().all(|letter| DELIMITERS.contains(&letter) || letter == '"' || letter == ' ')
}

fn as_title(cell: &str) -> String {
    cell.to_lowercase().replace(' ', "_").trim_matches(['_', '#', ':', '"']).into()
}

/// Reads CSV whose first row has several titles, one of which is known as that of the names.
fn under_column_titles(titles: &str, rows: &[&str]) -> Result<Option<NumberedNames>> {
    if rows.is_empty() {
        return Ok(None);
    }
    for delimiter in DELIMITERS {
        let titles: Vec<String> = cells(titles, delimiter as u8)?.iter().map(|cell| as_title(cell)).collect();
        let column = |known: &[&str]| known.iter().find_map(|known| titles.iter().position(|title| title == known));
        if titles.len() < 2 {
            continue;
        }
        let Some(name) = column(&NAME_TITLES) else { continue };
        let mut table = Vec::new();
        for row in rows.iter().filter(|row| !is_remark(row)) {
            table.push((row, cells(row, delimiter as u8)?));
        }
        let number = |cells: &[String], column: usize| id_in_cell(cells.get(column)?);
        let numbers_in =
            |column: usize| table.iter().map(|(_, cells)| number(cells, column)).collect::<Option<Vec<_>>>();
        let has_title_of_ids = |column: &usize| titles[*column].split('_').any(|word| WORDS_FOR_IDS.contains(&word));
        let is_titled_as_ids =
            |column: &usize| has_title_of_ids(column) && numbers_in(*column).is_some_and(starts_as_ids);
        let counts_like_ids = |column: &usize| numbers_in(*column).is_some_and(count_like_ids);
        let ids = column(&ID_TITLES)
            .or_else(|| (0..titles.len()).find(is_titled_as_ids))
            .or_else(|| (0..titles.len()).find(counts_like_ids));
        // In `class,name`, or `label,class` with the numbers under `label`, the column of ids has a name's title too.
        let other_name = || (0..titles.len()).find(|other| *other != name && NAME_TITLES.contains(&&*titles[*other]));
        let Some(name) = (if ids == Some(name) { other_name() } else { Some(name) }) else { continue };
        let mut names = Vec::new();
        for (index, (row, cells)) in table.iter().enumerate() {
            let id = ids.map_or(Some(index), |ids| number(cells, ids));
            match id.zip(cells.get(name)) {
                Some((id, name)) => names.push((id, name.clone())),
                None => refuse!("the line {row:?} lacks an id or a name"),
            }
        }
        return Ok(Some(names));
    }
    Ok(None)
}

fn starts_as_ids(numbers: Vec<usize>) -> bool {
    numbers.into_iter().min() <= Some(1)
}

/// They go up from 0 or 1. In a table that is sorted by another column, they leave no gap.
fn count_like_ids(mut numbers: Vec<usize>) -> bool {
    let go_up = numbers.is_sorted_by(|a, b| a < b);
    numbers.sort_unstable();
    (go_up || numbers.is_sorted_by(|a, b| a + 1 == *b)) && starts_as_ids(numbers)
}

/// Reads rows of an id and a name. Whatever the rows above them say is taken for a title, where that is safe.
fn under_any_title(
    titles: &[&str],
    rows: &[&str],
    split: fn(&str) -> Option<(usize, String)>,
) -> Option<NumberedNames> {
    let names: NumberedNames = rows.iter().map(|row| split(row)).collect::<Option<_>>()?;
    // "20 km/h" and "30 km/h" are names: ids start at 0 or 1.
    let first_id = names.iter().map(|(id, _)| *id).min().filter(|id| *id <= 1)?;
    // "cat", "1 euro" and "2 euro" are names too, and a row with a typing error in it is not the end of a title.
    let has_cells = rows.iter().all(|row| row.contains(DELIMITERS));
    let is_plainly_table = (has_cells || first_id == 0) && (names.len() > 1 || titles.iter().all(|row| is_padded(row)));
    let has_numbered_title = titles.iter().any(|row| split(row).is_some_and(|(id, _)| id <= 1));
    let may_lack_first_row = first_id == 1 && titles.last().is_some_and(|row| may_be_data(row));
    (titles.is_empty() || is_plainly_table && !has_numbered_title && !may_lack_first_row).then_some(names)
}

/// Above ids that start at 1, a row such as `O,cat` may be the class 0 with a fault in its id.
fn may_be_data(row: &str) -> bool {
    const SHORT_ID_TITLES: [&str; 6] = ["", "no", "no.", "nr", "nr.", "idx"];
    let is_title = |cell: &str| [&ID_TITLES[..], &NAME_TITLES, &SHORT_ID_TITLES].concat().contains(&&*as_title(cell));
    let row = row.trim_end_matches(DELIMITERS);
    row.contains(DELIMITERS) && !row.split(DELIMITERS).filter(|cell| !cell.is_empty()).any(is_title)
}

fn is_padded(row: &str) -> bool {
    row.ends_with(DELIMITERS)
}

/// Returns the lines of a plain list, without a spreadsheet's empty cells and without a title that cannot be a class.
pub fn names_column<'a>(lines: &[&'a str]) -> Vec<&'a str> {
    let mut names = lines.to_vec();
    if names.len() > 1 && names.iter().all(|line| line.is_empty() || is_padded(line)) {
        names = names.iter().map(|line| line.trim_matches(DELIMITERS)).collect();
        while names.last().is_some_and(|name| name.is_empty()) {
            names.pop();
        }
    }
    if names.len() > 1 && LIST_TITLES.contains(&&*as_title(&unquoted(names[0]))) {
        return names.into_iter().skip(1).skip_while(|name| name.is_empty()).collect();
    }
    names
}

/// The cells of one line of CSV, less the empty ones at its end.
pub fn cells(line: &str, delimiter: u8) -> Result<Vec<String>> {
    let mut reader = csv::ReaderBuilder::new().delimiter(delimiter).has_headers(false).from_reader(line.as_bytes());
    let record = reader.records().next().transpose().or_refuse("it is not valid CSV")?.unwrap_or_default();
    let mut cells: Vec<String> = record.iter().map(|cell| cell.trim().into()).collect();
    while cells.last().is_some_and(String::is_empty) {
        cells.pop();
    }
    Ok(cells)
}

/// pandas and NumPy write a whole number as `3.0` or `3.0e+00`.
fn id_in_cell(cell: &str) -> Option<usize> {
    let number = cell.parse::<f64>().ok().filter(|number| *number >= 0.0 && number.fract() == 0.0)?;
    Some(number as usize)
}

/// `3,cat,red`. With a space after it, a comma is part of the name, as in `3,tabby, tabby cat`.
fn id_and_name_of_several_cells(line: &str) -> Option<(usize, String)> {
    let line = line.trim_start_matches(DELIMITERS);
    let delimiter = line.chars().find(|letter| DELIMITERS.contains(letter))?;
    match &cells(line, delimiter as u8).ok()?[..] {
        [id, name, _, ..] if !line.contains(", ") && !is_synset(name) => Some((id_in_cell(id)?, name.clone())),
        _ => None,
    }
}

/// `3 cat`, `3. cat`, `3 - cat`, `3: 'cat'`, `3;cat` or `"3","cat"`.
pub fn id_first(line: &str) -> Option<(usize, String)> {
    let line = line.trim_start_matches(DELIMITERS);
    let (id, name) = line.split_once([' ', '\t', ':', ',', ';'])?;
    // `1.0 litre` is a name.
    let id = if line[id.len()..].starts_with(DELIMITERS) {
        id_in_cell(&unquoted(id))
    } else {
        unquoted(id).trim_end_matches(['.', ')']).parse().ok()
    };
    let name = name.trim_start_matches([' ', '\t', ':', ',', ';']).trim_end_matches([' ', '\t', ',', ';']);
    let name = name.strip_prefix("- ").unwrap_or(name);
    Some((id?, without_synset(&unquoted(name)).into()))
}

/// `cat,3` or `cat: 3`. With a space alone, the number is part of the name.
fn id_last(line: &str) -> Option<(usize, String)> {
    let (name, id) = line.trim_end_matches(DELIMITERS).rsplit_once(['\t', ':', ',', ';'])?;
    let name = unquoted(name.trim());
    Some((id_in_cell(&unquoted(id.trim()))?, name))
}
