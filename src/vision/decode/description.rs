//! The words in which a model's outputs are described, by a family or by the user.

use std::fmt;

use super::grid::GridSettings;
use crate::error::{Result, refuse};
use crate::util::spelling::hint;

/// Outputs with no names are tried in every order, so a description can have only this many.
const MAX_UNNAMED_OUTPUTS: usize = 6;

/// `[models.NAME.output]`. What is left out is the family's.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct OutputSettings {
    pub columns: Vec<OutputColumns>,
    pub units: Option<Units>,
    pub activation: Option<Activation>,
    pub background: Option<Background>,
    /// The number by which the model calls the first label.
    pub class_offset: Option<usize>,
    pub nms: Option<bool>,
    /// The output is `[1, columns, rows]`.
    pub transposed: Option<bool>,
    /// The number of points, and of values for each.
    pub keypoint_shape: Option<[usize; 2]>,
    /// Where CTC's blank is. With none, each step is one character's slot.
    pub blank: Option<Background>,
    pub objectness_weight: Option<f32>,
    pub blend: Option<bool>,
    pub grid: GridSettings,
}

impl OutputSettings {
    /// Whether they say that the rows belong to the cells of grids.
    pub fn has_grid(&self) -> bool {
        self.grid != GridSettings::default()
            || self.units == Some(Units::Strides)
            || self.columns.iter().any(|output| output.fields.contains(&Field::Distributions))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Units {
    Pixels,
    Fractions,
    /// Only in a grid.
    Strides,
}

impl Units {
    pub const NAMES: [(&str, Self); 3] =
        [("pixels", Self::Pixels), ("fractions", Self::Fractions), ("strides", Self::Strides)];
}

/// What turns the model's numbers into scores.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activation {
    None,
    Sigmoid,
    Softmax,
}

impl Activation {
    pub const NAMES: [(&str, Self); 3] = [("none", Self::None), ("sigmoid", Self::Sigmoid), ("softmax", Self::Softmax)];
}

/// Which of a row's scores stands for "nothing".
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Background {
    None,
    First,
    Last,
}

impl Background {
    pub const NAMES: [(&str, Self); 3] = [("none", Self::None), ("first", Self::First), ("last", Self::Last)];
}

/// What one output holds, from its first column to its last.
#[derive(Clone, Debug, PartialEq)]
pub struct OutputColumns {
    /// `None` is whichever output has a shape that fits.
    pub output: Option<String>,
    pub fields: Vec<Field>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Field {
    X1,
    Y1,
    X2,
    Y2,
    Cx,
    Cy,
    W,
    H,
    /// A whole box: for its left, top, right and bottom edge, the logits of each distance from its cell.
    Distributions,
    Objectness,
    Score,
    /// One for each class: as many columns as the other fields leave.
    Scores,
    Class,
    Angle,
    Keypoints,
    /// One for each prototype.
    Coefficients,
    /// The picture's index in the batch.
    Image,
    Skip,
    /// This and the following are whole outputs. This one is the number of rows that are in use.
    Count,
    Prototypes,
    /// A map of logits for each row.
    Masks,
}

impl Field {
    const NAMES: [(&str, Self); 21] = [
        ("x1", Self::X1),
        ("y1", Self::Y1),
        ("x2", Self::X2),
        ("y2", Self::Y2),
        ("cx", Self::Cx),
        ("cy", Self::Cy),
        ("w", Self::W),
        ("h", Self::H),
        ("distributions", Self::Distributions),
        ("objectness", Self::Objectness),
        ("score", Self::Score),
        ("scores", Self::Scores),
        ("class", Self::Class),
        ("angle", Self::Angle),
        ("keypoints", Self::Keypoints),
        ("coefficients", Self::Coefficients),
        ("image", Self::Image),
        ("skip", Self::Skip),
        ("count", Self::Count),
        ("prototypes", Self::Prototypes),
        ("masks", Self::Masks),
    ];

    /// Words with spaces or commas between them.
    pub fn parse_list(text: &str) -> Result<Vec<Self>> {
        let field = |word: &str| match Self::NAMES.iter().find(|(name, _)| name.eq_ignore_ascii_case(word)) {
            Some((_, field)) => Ok(*field),
            None => refuse!(
                "`columns` has {word:?}, which is not a column's name. {}",
                hint(word, Self::NAMES.iter().map(|(name, _)| *name))
            ),
        };
        text.split([' ', ',']).filter(|word| !word.is_empty()).map(field).collect()
    }

    pub fn is_whole_output(self) -> bool {
        matches!(self, Self::Count | Self::Prototypes | Self::Masks)
    }

    pub fn is_of_a_box(self) -> bool {
        BoxForm::FIELDS.iter().any(|(_, fields)| fields.contains(&self))
    }
}

/// What decides the number of columns that each field takes.
#[derive(Clone, Copy)]
pub struct Widths {
    pub keypoint_shape: [usize; 2],
    pub coefficients: usize,
    pub bins: usize,
}

impl Widths {
    /// It is 0 for `scores`, which take what the other fields leave.
    pub fn of(self, field: Field) -> usize {
        match field {
            Field::Scores => 0,
            Field::Keypoints => self.keypoint_shape[0].saturating_mul(self.keypoint_shape[1]),
            Field::Coefficients => self.coefficients,
            Field::Distributions => self.bins.saturating_mul(4),
            _ => 1,
        }
    }

    pub fn of_all(self, fields: &[Field]) -> usize {
        fields.iter().map(|field| self.of(*field)).fold(0, usize::saturating_add)
    }
}

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(Self::NAMES.iter().find(|(_, field)| field == self).map_or("", |(name, _)| name))
    }
}

/// Which four numbers give a box.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BoxForm {
    Corners,
    CentreAndSize,
    CornerAndSize,
}

impl BoxForm {
    pub const FIELDS: [(Self, [Field; 4]); 3] = [
        (Self::Corners, [Field::X1, Field::Y1, Field::X2, Field::Y2]),
        (Self::CentreAndSize, [Field::Cx, Field::Cy, Field::W, Field::H]),
        (Self::CornerAndSize, [Field::X1, Field::Y1, Field::W, Field::H]),
    ];
}

impl OutputColumns {
    /// Outputs that are found by their shapes, with a `|` between the fields of one and those of the next.
    pub fn parse_unnamed(text: &str) -> Result<Vec<Self>> {
        if text.split('|').count() > MAX_UNNAMED_OUTPUTS {
            refuse!(
                "`columns` can have at most {MAX_UNNAMED_OUTPUTS} outputs with no names. Make it a table by their names"
            );
        }
        text.split('|').map(|words| Ok(Self { output: None, fields: Field::parse_list(words)? })).collect()
    }

    /// Whether the outputs together describe boxes with scores, each field once.
    pub fn check(outputs: &[Self]) -> Result<()> {
        let all: Vec<Field> = outputs.iter().flat_map(|output| output.fields.iter().copied()).collect();
        let has = |field: Field| all.contains(&field);
        for (_, field) in Field::NAMES {
            if field != Field::Skip && all.iter().filter(|other| **other == field).count() > 1 {
                refuse!(
                    "`columns` has {field} twice. Write skip for a column that is not needed. \
                     If each stride has its own outputs, describe those of one stride, as in \"scores | x1 y1 x2 y2\""
                );
            }
        }
        for output in outputs {
            match output.fields.iter().find(|field| field.is_whole_output()) {
                Some(field) if output.fields.len() > 1 => {
                    refuse!("{field} is a whole output, so it stands alone, as in `columns.NAME = \"{field}\"`")
                }
                _ if output.fields.is_empty() => refuse!("`columns` has an output with no fields. Remove it"),
                _ => {}
            }
        }
        let has_one_box = match all.iter().filter(|field| field.is_of_a_box()).count() {
            0 => has(Field::Distributions),
            4 => {
                !has(Field::Distributions)
                    && BoxForm::FIELDS.iter().any(|(_, fields)| fields.iter().all(|field| has(*field)))
            }
            _ => false,
        };
        if !has_one_box {
            refuse!("`columns` needs one box, in any order: x1 y1 x2 y2, or cx cy w h, or x1 y1 w h, or distributions");
        }
        if has(Field::Score) == has(Field::Scores) || has(Field::Scores) && has(Field::Class) {
            refuse!("`columns` needs either scores, one for each class, or one score and perhaps a class");
        }
        if has(Field::Coefficients) != has(Field::Prototypes) {
            refuse!("`columns` needs both coefficients and an output of prototypes, or neither");
        }
        Ok(())
    }
}
