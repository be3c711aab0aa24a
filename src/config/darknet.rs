//! The `[yolo]` sections of a Darknet `.cfg` file, which alone know a YOLOv3's or YOLOv4's anchors.

use std::collections::HashMap;
use std::str::FromStr;

use crate::error::{Error, Result, refuse};
use crate::vision::Head;

struct Section<'a> {
    title: &'a str,
    line: usize,
    settings: HashMap<&'a str, &'a str>,
}

impl Section<'_> {
    fn numbers<T: FromStr>(&self, key: &str) -> Result<Option<Vec<T>>> {
        let Some(text) = self.settings.get(key) else { return Ok(None) };
        let numbers = text.split(',').map(str::trim).filter(|item| !item.is_empty()).map(|item| item.parse().ok());
        match numbers.collect() {
            Some(numbers) => Ok(Some(numbers)),
            None => refuse!("`{key}` must be numbers with commas between them"),
        }
    }

    fn number<T: FromStr>(&self, key: &str) -> Result<Option<T>> {
        Ok(self.numbers(key)?.and_then(|numbers| numbers.into_iter().next()))
    }

    fn head(&self, letter_box: bool) -> Result<Head> {
        let sides: Vec<f32> = self.numbers("anchors")?.unwrap_or_default();
        let (all, odd) = sides.as_chunks::<2>();
        if all.is_empty() || !odd.is_empty() || !sides.iter().all(|side| (0.01..=8192.0).contains(side)) {
            refuse!("`anchors` must be pairs of width and height");
        }
        let mask: Vec<usize> = self.numbers("mask")?.unwrap_or_else(|| (0..all.len()).collect());
        let anchors: Option<Vec<[f32; 2]>> = mask.iter().map(|index| all.get(*index).copied()).collect();
        let Some(anchors) = anchors.filter(|anchors| !anchors.is_empty()) else {
            refuse!("`mask` must choose among the {} anchors, counting from 0", all.len())
        };
        let centre_scale = self.number::<f32>("scale_x_y")?.unwrap_or(1.0);
        if !(0.5..=4.0).contains(&centre_scale) {
            refuse!("`scale_x_y` must be from 0.5 to 4");
        }
        Ok(Head {
            anchors,
            centre_scale: Some(centre_scale),
            new_coords: Some(self.number::<u8>("new_coords")?.is_some_and(|flag| flag != 0)),
            classes: self.number("classes")?,
            letter_box,
        })
    }
}

pub fn parse_cfg(text: &str) -> Result<Vec<Head>> {
    let mut sections: Vec<Section> = Vec::new();
    for (index, line) in text.lines().enumerate() {
        let line = line.split(['#', ';']).next().unwrap_or_default().trim();
        if let Some(title) = line.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
            sections.push(Section { title: title.trim(), line: index + 1, settings: HashMap::new() });
        } else if let (Some((key, value)), Some(section)) = (line.split_once('='), sections.last_mut()) {
            section.settings.insert(key.trim(), value.trim());
        }
    }
    let is_letterboxed = |section: &Section| section.settings.get("letter_box").is_some_and(|flag| *flag != "0");
    let letter_box = sections.iter().any(is_letterboxed);
    let head = |section: &Section| {
        section.head(letter_box).map_err(|error| error.about(format!("the [yolo] section at line {}", section.line)))
    };
    let heads =
        sections.iter().filter(|section| section.title == "yolo").map(head).collect::<Result<Vec<_>, Error>>()?;
    if heads.is_empty() {
        refuse!("it has no [yolo] section. Name the .cfg file of a YOLOv3 or YOLOv4, or give the anchors as numbers");
    }
    Ok(heads)
}

#[cfg(test)]
mod tests {
    use super::parse_cfg;

    #[test]
    fn each_head_gets_the_anchors_of_its_mask() {
        let section =
            |lines: &str| format!("[yolo]\nanchors = 10,14,  23,27,  37,58,  81,82 # tiny\nclasses=2\n{lines}\n");
        let text = format!(
            "[net]\nwidth=416\n{}[route]\n{}",
            section("mask = 2,3\nnew_coords=1"),
            section("mask = 1,2\nscale_x_y = 1.05")
        );
        let heads = parse_cfg(&text).unwrap();
        assert_eq!(heads[0].anchors, [[37.0, 58.0], [81.0, 82.0]]);
        assert_eq!(heads[1].anchors, [[23.0, 27.0], [37.0, 58.0]]);
        assert_eq!((heads[0].new_coords, heads[1].centre_scale, heads[1].classes), (Some(true), Some(1.05), Some(2)));
        assert!(parse_cfg(&section("mask = 4")).unwrap_err().to_string().contains("line 1: `mask` must choose"));
        assert!(parse_cfg("[region]\nanchors = 1,2").unwrap_err().to_string().contains("no [yolo] section"));
    }
}
