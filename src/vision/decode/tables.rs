//! Fits a description of columns to a model's outputs, in every way that their shapes and names allow.

use super::description::{Background, Field, OutputColumns, Widths};
use super::family::{Conventions, Slot};
use super::layout::{Column, Layout, MaskSource, Part, fills_anchored_cells, strides_with};
use super::settings::Anchors;
use crate::vision::{InputLayout, TensorInfo};

/// Beyond this many outputs, only names can say which is which.
const MAX_OUTPUTS: usize = 16;

/// What is known besides the description.
#[derive(Clone, Copy)]
pub struct TableContext<'a> {
    pub input: InputLayout,
    pub outputs: &'a [TensorInfo],
    pub conventions: Conventions,
    pub labels: Option<usize>,
    pub anchors: Option<&'a Anchors>,
    pub transposed: Option<bool>,
    pub is_activation_set: bool,
    /// The user has named the decoder, or described the layout.
    pub is_stated: bool,
    /// The columns are the user's.
    pub is_described: bool,
}

pub struct Fit {
    pub layout: Layout,
    pub rows: usize,
    /// Every output has the name that the family's exporters give it.
    pub by_name: bool,
}

/// One output of a description.
pub struct Wanted<'a> {
    pub fields: Vec<Field>,
    usual_names: &'a [&'a str],
    pub exact_name: Option<&'a str>,
}

impl<'a> Wanted<'a> {
    pub fn of_family(slot: &'a Slot) -> Self {
        let fields = Field::parse_list(slot.columns).expect("the families' columns are valid");
        Self { fields, usual_names: slot.names, exact_name: None }
    }

    pub fn of_user(columns: &'a OutputColumns) -> Self {
        Self { fields: columns.fields.clone(), usual_names: &[], exact_name: columns.output.as_deref() }
    }

    pub fn words(&self) -> String {
        self.fields.iter().map(Field::to_string).collect::<Vec<_>>().join(" ")
    }

    pub fn has(&self, field: Field) -> bool {
        self.fields.contains(&field)
    }

    fn has_usual_name(&self, output: &TensorInfo) -> bool {
        is_named(output, self.usual_names) && !is_named(output, &["raw_"])
    }

    /// An output that is called a box is not taken for scores, nor one called a class for a score.
    fn accepts_name(&self, output: &TensorInfo) -> bool {
        if let Some(name) = self.exact_name {
            return output.name == name;
        }
        let is_scores = is_named(output, &["score", "conf", "logit"]);
        let is_classes = is_named(output, &["class", "label"]);
        let is_boxes = is_named(output, &["box", "loc"]);
        match self.fields[..] {
            [Field::Score] => is_scores || !is_classes,
            [Field::Class] => is_classes || !is_scores,
            [Field::Scores] => is_scores || !is_boxes,
            [_, _, _, _] => is_boxes || !is_scores,
            _ => true,
        }
    }
}

pub fn is_named(output: &TensorInfo, words: &[&str]) -> bool {
    let name = output.name.to_lowercase();
    words.iter().any(|word| name.contains(word))
}

pub fn fits(wanted: &[Wanted], context: TableContext) -> Vec<Fit> {
    let outputs = context.outputs;
    // Of several outputs that the user has not named, none can be left over.
    let are_unnamed = context.is_described && wanted.len() > 1 && wanted[0].exact_name.is_none();
    if are_unnamed && wanted.len() != outputs.len() {
        return Vec::new();
    }
    let accepts = |slot: &Wanted, index: usize| {
        slot.accepts_name(&outputs[index]) && (outputs.len() <= MAX_OUTPUTS || slot.exact_name.is_some())
    };
    let choices = assignments(wanted, outputs.len(), accepts);
    // Where shapes cannot tell outputs apart, a user's description has them in the model's order.
    let in_order = choices.iter().find(|chosen| are_unnamed && chosen.is_sorted());
    match in_order.and_then(|chosen| fit(wanted, chosen, context)) {
        Some(fit) => vec![fit],
        None => choices.iter().filter_map(|chosen| fit(wanted, chosen, context)).collect(),
    }
}

/// Every way to give each wanted output an index of its own, below `count`, that it accepts.
pub fn assignments(wanted: &[Wanted], count: usize, accepts: impl Fn(&Wanted, usize) -> bool) -> Vec<Vec<usize>> {
    let mut choices: Vec<Vec<usize>> = vec![Vec::new()];
    for slot in wanted {
        let open: Vec<usize> = (0..count).filter(|index| accepts(slot, *index)).collect();
        let extended = |chosen: &Vec<usize>| {
            let unused = open.iter().filter(|index| !chosen.contains(index));
            unused.map(|index| [&chosen[..], &[*index]].concat()).collect::<Vec<_>>()
        };
        choices = choices.iter().flat_map(extended).collect();
    }
    choices
}

/// How many of the chosen outputs have the family's usual name for them. It is 0 if any has another name.
pub fn usual_names_in(wanted: &[Wanted], chosen: &[usize], outputs: &[TensorInfo]) -> usize {
    let with_usual_names = || wanted.iter().zip(chosen).filter(|(slot, _)| !slot.usual_names.is_empty());
    let all_agree = with_usual_names().all(|(slot, index)| slot.has_usual_name(&outputs[*index]));
    if all_agree { with_usual_names().count() } else { 0 }
}

/// How one output is seen as a table.
#[derive(Clone, Copy)]
struct TableShape {
    rows: usize,
    width: usize,
    transposed: bool,
}

fn fit(wanted: &[Wanted], chosen: &[usize], context: TableContext) -> Option<Fit> {
    let usual_names = usual_names_in(wanted, chosen, context.outputs);
    let names_all = wanted.iter().all(|slot| slot.exact_name.is_some()) || usual_names > 2;
    if !names_all && !others_can_be_ignored(chosen, context.outputs) {
        return None;
    }
    let output_of = |field: Field| wanted.iter().position(|slot| slot.has(field)).map(|slot| chosen[slot]);
    let count = output_of(Field::Count);
    if count.is_some_and(|count| context.outputs[count].elements() != 1) {
        return None;
    }
    let mut masks = match output_of(Field::Prototypes).or(output_of(Field::Masks)) {
        Some(output) => Some(mask_source(output, &context.outputs[output])?),
        None => None,
    };
    let widths = Widths {
        keypoint_shape: context.conventions.keypoint_shape,
        coefficients: masks.map_or(0, |masks| masks.maps),
        bins: 0,
    };

    // Outputs of a known width go first, since they tell the others how many rows there are.
    let mut order: Vec<usize> = (0..wanted.len()).filter(|slot| !wanted[*slot].fields[0].is_whole_output()).collect();
    order.sort_by_key(|slot| (wanted[*slot].has(Field::Scores), std::cmp::Reverse(wanted[*slot].fields.len())));
    let mut rows = None;
    let mut columns = Vec::new();
    let mut score_count = 1;
    for slot in order {
        let fields = &wanted[slot].fields;
        let output = chosen[slot];
        let fixed_width = widths.of_all(fields);
        let table = table_for(&wanted[slot], fixed_width, &context.outputs[output], rows, context)?;
        rows = Some(table.rows);
        let mut next = Column { output, index: 0, width: table.width, transposed: table.transposed };
        for field in fields {
            columns.push((*field, next));
            if *field == Field::Scores {
                score_count = table.width - fixed_width;
            }
            next = next.plus(if *field == Field::Scores { score_count } else { widths.of(*field) });
        }
    }
    let rows = rows?;
    let column = |wanted: Field| columns.iter().find(|(field, _)| *field == wanted).map(|(_, column)| *column);
    if let Some(masks) = &mut masks {
        masks.coefficients = column(Field::Coefficients);
        if masks.coefficients.is_none() && masks.maps != rows {
            return None;
        }
    }
    if context.conventions.background != Background::None && score_count < 2 {
        return None;
    }

    let part = Part::of_columns(&columns, score_count, widths)?;
    let classes = part.classes(context.conventions.background);
    let layout = Layout {
        count,
        masks,
        description: Some(describe(wanted, chosen, context.outputs)),
        ..Layout::new(vec![part], context.conventions, context.input, classes)
    };
    Some(Fit { layout, rows, by_name: usual_names > 0 })
}

/// Exporters leave raw heads beside a table, a second copy of it from an auxiliary head, or a count of its rows.
fn others_can_be_ignored(chosen: &[usize], outputs: &[TensorInfo]) -> bool {
    let others: Vec<usize> = (0..outputs.len()).filter(|index| !chosen.contains(index)).collect();
    let [only] = *chosen else { return others.is_empty() };
    let is_raw_head = |index: &usize| outputs[*index].shape.len() >= 4 && outputs[*index].elements() > 1;
    // YOLOv9 gives its auxiliary head first.
    let is_auxiliary = |index: &usize| *index < only && outputs[*index].shape == outputs[only].shape;
    let is_count = |index: &usize| outputs[*index].elements() == 1 && outputs[only].shape.len() == 4;
    let raw_heads = others.iter().filter(|index| is_raw_head(index)).count();
    raw_heads != 1
        && (raw_heads == 0 || outputs[only].shape.len() == 3)
        && others.iter().all(|index| is_raw_head(index) || is_auxiliary(index) || is_count(index))
}

fn mask_source(output: usize, info: &TensorInfo) -> Option<MaskSource> {
    match info.shape[..] {
        [1, maps @ (1..), height @ (2..), width @ (2..)] => {
            Some(MaskSource { output, size: [width, height], maps, coefficients: None })
        }
        _ => None,
    }
}

/// The output's two axes, apart from those of length 1 around them.
pub fn matrix(shape: &[usize]) -> Option<[usize; 2]> {
    match *shape {
        [length] => Some([1, length]),
        [first, second] | [1, first, second] => Some([first, second]),
        [1, 1, first, second] | [1, first, 1, second] | [1, first, second, 1] => Some([first, second]),
        _ => None,
    }
}

fn table_for(
    slot: &Wanted,
    fixed_width: usize,
    output: &TensorInfo,
    known_rows: Option<usize>,
    context: TableContext,
) -> Option<TableShape> {
    let [first, second] = matrix(&output.shape)?;
    let upright = TableShape { rows: first, width: second, transposed: false };
    let transposed = TableShape { rows: second, width: first, transposed: true };
    let is_flexible = slot.has(Field::Scores);
    // Plugins give all their rows in one line.
    let is_one_line = !is_flexible && first.min(second) == 1 && output.elements().is_multiple_of(fixed_width);
    let is_meant =
        fixed_width == 1 || slot.has_usual_name(output) && output.shape.len() == 4 || slot.exact_name.is_some();
    let in_one_line =
        TableShape { rows: output.elements() / fixed_width.max(1), width: fixed_width, transposed: false };
    let is_possible = |table: &TableShape| {
        let has_width =
            if is_flexible { table.width > fixed_width && table.rows > 0 } else { table.width == fixed_width };
        // A matrix with no batch axis has a row for each detection; one row alone is a vector of some other kind.
        let is_table =
            output.shape.len() > 2 || known_rows.is_some() || !table.transposed && (!is_flexible || first > 1);
        let is_as_set = table.width == 1 || context.transposed.is_none_or(|transposed| transposed == table.transposed);
        has_width && is_table && is_as_set && known_rows.is_none_or(|rows| rows == table.rows)
    };
    let likeness = |table: &TableShape| {
        let fits_labels = context.labels.is_some_and(|labels| table.width == fixed_width + labels);
        let fills_grid =
            strides_with(context.input, table.rows).is_some() || fills_anchored_cells(context.input, table.rows);
        (fits_labels, fills_grid, table.rows)
    };
    // Of two that are alike, `max_by_key` takes the later.
    let best = [transposed, upright].into_iter().filter(is_possible).max_by_key(likeness);
    best.or(Some(in_one_line).filter(|table| is_one_line && is_meant && is_possible(table)))
}

fn describe(wanted: &[Wanted], chosen: &[usize], outputs: &[TensorInfo]) -> String {
    if let ([only], [_]) = (wanted, outputs) {
        return format!("{:?}", only.words());
    }
    let entries: Vec<String> = wanted
        .iter()
        .zip(chosen)
        .map(|(slot, index)| format!("{:?} = {:?}", outputs[*index].name, slot.words()))
        .collect();
    format!("{{ {} }}", entries.join(", "))
}
