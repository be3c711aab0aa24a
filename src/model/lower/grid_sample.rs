//! `GridSample`, as a weighted sum of gathered pixels.

use super::Replacement;
use crate::model::inference::Site;
use crate::model::onnx::proto::INT32;

/// One of the pixels that each sample is made of, along one axis.
struct Tap {
    /// An integer within the picture.
    position: String,
    weight: String,
}

pub fn by_gathering(new: &mut Replacement, site: &Site) -> Option<String> {
    let [picture, grid] = site.node.input.as_array()?;
    let &[batch, channels, height, width] = site.shape(0)? else { return None };
    let &[_, rows, columns, 2] = site.shape(1)? else { return None };
    if site.element(0) != site.element(1) || batch > 1 << 16 {
        return None;
    }
    let samples = rows * columns;
    let points = new.reshape(grid, &[batch, samples, 2]);
    let across = taps(new, site, &points, 0, width)?;
    let down = taps(new, site, &points, 1, height)?;

    let channels_last = new.transpose(picture, &[0, 2, 3, 1]);
    let pixels = new.reshape(&channels_last, &[batch * height * width, channels]);
    // In integers: FP16, which an engine may use for any float, has whole numbers only up to 2048.
    let starts: Vec<f64> = (0..batch).map(|index| (index * height * width) as f64).collect();
    let starts = new.constant(INT32, &[batch, 1, 1], &starts);
    let row_length = new.constant(INT32, &[], &[width as f64]);
    let mut sum: Option<String> = None;
    for row in &down {
        let in_picture = new.node("Mul", &[&row.position, &row_length]);
        let row_start = new.node("Add", &[&in_picture, &starts]);
        for column in &across {
            let index = new.node("Add", &[&row_start, &column.position]);
            let index = new.reshape(&index, &[batch, samples]);
            let values = new.node("Gather", &[&pixels, &index]);
            let weight = new.node("Mul", &[&row.weight, &column.weight]);
            let share = new.node("Mul", &[&values, &weight]);
            sum = Some(sum.map_or(share.clone(), |sum| new.node("Add", &[&sum, &share])));
        }
    }
    let channels_first = new.transpose(&sum?, &[0, 2, 1]);
    Some(new.reshape(&channels_first, &[batch, channels, rows, columns]))
}

/// `coordinate` is 0 for x and 1 for y, and `extent` is the picture's along it.
fn taps(new: &mut Replacement, site: &Site, points: &str, coordinate: i64, extent: i64) -> Option<Vec<Tap>> {
    let last = (extent - 1) as f64;
    // The length in pixels that -1 to 1 covers.
    let span = if site.int("align_corners", 0) == 0 { extent as f64 } else { last };
    let [start, end, axis] = [coordinate, coordinate + 1, 2].map(|number| new.list(&[number]));
    let mut normalised = new.node("Slice", &[points, &start, &end, &axis]);
    let padding = site.text("padding_mode", "zeros");
    if padding == "reflection" {
        normalised = reflected(new, &normalised);
    }
    let scaled = new.with_number("Mul", &normalised, span / 2.0);
    let position = new.with_number("Add", &scaled, last / 2.0);
    let position =
        if padding == "zeros" { new.clamp(&position, -1.0, last + 1.0) } else { new.clamp(&position, 0.0, last) };
    let pixels = match site.text("mode", "linear") {
        "nearest" => vec![(new.node("Round", &[&position]), new.number(1.0))],
        "linear" | "bilinear" => {
            let before = new.node("Floor", &[&position]);
            let after = new.with_number("Add", &before, 1.0);
            let weight_before = new.node("Sub", &[&after, &position]);
            let weight_after = new.node("Sub", &[&position, &before]);
            vec![(before, weight_before), (after, weight_after)]
        }
        _ => return None,
    };
    let tap = |(pixel, weight): (String, String)| {
        let inside = new.clamp(&pixel, 0.0, last);
        // A pixel outside is at least 1 from the nearest one inside, so this takes its weight away.
        let offset = new.node("Sub", &[&pixel, &inside]);
        let distance = new.node("Abs", &[&offset]);
        let left = new.node("Sub", &[&weight, &distance]);
        Tap { position: new.cast(&inside, INT32), weight: new.node("Relu", &[&left]) }
    };
    Some(pixels.into_iter().map(tap).collect())
}

/// Folds a coordinate into -1 to 1, as between two mirrors.
fn reflected(new: &mut Replacement, coordinate: &str) -> String {
    let from_edge = new.with_number("Add", coordinate, 1.0);
    let periods = new.with_number("Mul", &from_edge, 0.25);
    let whole_periods = new.node("Floor", &[&periods]);
    let skipped = new.with_number("Mul", &whole_periods, 4.0);
    let in_period = new.node("Sub", &[&from_edge, &skipped]);
    let from_mirror = new.with_number("Sub", &in_period, 2.0);
    let one = new.number(1.0);
    let distance = new.node("Abs", &[&from_mirror]);
    new.node("Sub", &[&one, &distance])
}
