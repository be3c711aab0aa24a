//! `Resize` and `Upsample` as weighted sums of gathered rows and columns, for the ways of sampling
//! that a version of TensorRT lacks or mistakes for another.

use super::Replacement;
use super::misreadings::Release;
use crate::model::inference::{Site, output_shapes};
use crate::model::onnx::proto::INT32;

/// The rule makes constants as long as an axis, and gives up beyond this.
const MAX_EXTENT: i64 = 1 << 16;

/// One axis of the picture.
struct Axis {
    from: i64,
    to: i64,
    scale: f32,
}

/// A node's attributes, with what its opset means where they are left out.
struct Sampling<'a> {
    mode: &'a str,
    transformation: &'a str,
    rounding: &'a str,
    is_by_sizes: bool,
    axes: Vec<Axis>,
}

impl<'a> Sampling<'a> {
    /// `None` for a node that depends on more than these, or whose sizes are not known.
    fn of(site: &Site<'a>) -> Option<Self> {
        let is_old = site.opset < 11 || site.operator() == "Upsample" || site.node.input.len() == 2;
        let input = site.shape(0)?;
        let output = output_shapes(site)?.pop()?;
        let axis = |(from, to): (&i64, &i64)| Axis { from: *from, to: *to, scale: *to as f32 / *from as f32 };
        let mut axes: Vec<Axis> = input.iter().zip(&output).map(axis).collect();
        let is_by_sizes = site.has_input(3) && site.shape(3)? != [0];
        if !is_by_sizes {
            let scales: Vec<f32> = match site.node.attribute("scales") {
                Some(scales) => scales.floats.clone(),
                None => site.values(if is_old { 1 } else { 2 })?.iter().map(|scale| *scale as f32).collect(),
            };
            for (axis, scale) in site.axes_or_all(usize::MAX, input.len())?.into_iter().zip(scales) {
                axes[axis].scale = scale;
            }
        }
        let sampling = Self {
            mode: if site.text("mode", "") == "bilinear" { "linear" } else { site.text("mode", "nearest") },
            transformation: site
                .text("coordinate_transformation_mode", if is_old { "asymmetric" } else { "half_pixel" }),
            rounding: site.text("nearest_mode", if is_old { "floor" } else { "round_prefer_floor" }),
            is_by_sizes,
            axes,
        };
        (site.int("antialias", 0) == 0 && sampling.transformation != "tf_crop_and_resize").then_some(sampling)
    }

    /// Where in the input an element of the output lies.
    fn position(&self, axis: &Axis, index: i64) -> Option<f32> {
        let [index, from, to] = [index, axis.from, axis.to].map(|number| number as f32);
        let by_centres = (index + 0.5) / axis.scale - 0.5;
        Some(match self.transformation {
            "pytorch_half_pixel" | "align_corners" if axis.to == 1 => 0.0,
            "half_pixel" | "pytorch_half_pixel" => by_centres,
            "half_pixel_symmetric" => from / 2.0 * (1.0 - to / (from * axis.scale)) + (index + 0.5) / axis.scale - 0.5,
            "tf_half_pixel_for_nn" => (index + 0.5) / axis.scale,
            "asymmetric" => index / axis.scale,
            "align_corners" => index * (from - 1.0) / (to - 1.0),
            _ => return None,
        })
    }

    /// The elements that are summed for one position, each with its weight. Some may lie outside the input.
    fn taps(&self, site: &Site, position: f32) -> Option<Vec<(f32, f32)>> {
        let before = position.floor();
        let fraction = position - before;
        Some(match (self.mode, self.rounding) {
            ("nearest", "floor") => vec![(before, 1.0)],
            ("nearest", "ceil") => vec![(position.ceil(), 1.0)],
            ("nearest", "round_prefer_floor") => vec![((position - 0.5).ceil(), 1.0)],
            ("nearest", "round_prefer_ceil") => vec![((position + 0.5).floor(), 1.0)],
            ("linear", _) => vec![(before, 1.0 - fraction), (before + 1.0, fraction)],
            ("cubic", _) => {
                let slope = site.float("cubic_coeff_a", -0.75);
                [-1.0, 0.0, 1.0, 2.0].map(|step| (before + step, cubic_weight((step - fraction).abs(), slope))).into()
            }
            _ => return None,
        })
    }
}

/// Keys' kernel, at a distance of at most 2.
fn cubic_weight(distance: f32, slope: f32) -> f32 {
    if distance <= 1.0 {
        ((slope + 2.0) * distance - (slope + 3.0)) * distance * distance + 1.0
    } else {
        slope * (((distance - 5.0) * distance + 8.0) * distance - 4.0)
    }
}

pub fn is_misread(site: &Site, release: Release) -> bool {
    let Some(Sampling { mode, transformation, rounding, is_by_sizes, axes }) = Sampling::of(site) else { return false };
    // TensorRT samples by the ratio of the two sizes, and ONNX by the scale, which may fall between two sizes.
    let is_between_sizes = |axis: &Axis| (axis.from as f32 * axis.scale - axis.to as f32).abs() > 1e-2;
    if transformation == "half_pixel_symmetric"
        || transformation != "align_corners" && axes.iter().any(is_between_sizes)
    {
        return true;
    }
    if release.0 != 7 {
        return mode == "cubic" && release < (8, 5);
    }
    // 7.1 has one way for each mode, and a switch that aligns the corners. It also sets that for `asymmetric`.
    let is_read_rightly = match (mode, transformation) {
        ("nearest", "asymmetric") => rounding == "floor" && (site.opset >= 11 || site.operator() == "Upsample"),
        ("nearest", "align_corners") => rounding == "floor" && is_by_sizes,
        ("linear", "align_corners") => is_by_sizes,
        ("linear", "half_pixel") => true,
        ("linear", "pytorch_half_pixel") => axes.iter().all(|axis| axis.to > 1 || axis.from == 1),
        _ => false,
    };
    !is_read_rightly
}

pub fn by_gathering(site: &Site, opset: i64) -> Option<Replacement> {
    let sampling = Sampling::of(site)?;
    let mut new = Replacement::of(site, opset);
    let mut resized = new.node("Identity", &[site.node.input.first()?]);
    for (index, axis) in sampling.axes.iter().enumerate().filter(|(_, axis)| axis.scale != 1.0) {
        if axis.from == 0 || axis.to > MAX_EXTENT {
            return None;
        }
        let last = (axis.from - 1) as f32;
        let mut taps: Vec<Vec<(f32, f32)>> =
            (0..axis.to).map(|at| sampling.taps(site, sampling.position(axis, at)?)).collect::<Option<_>>()?;
        if site.int("exclude_outside", 0) != 0 && sampling.mode == "cubic" {
            taps.iter_mut().for_each(|taps| exclude_outside(taps, last));
        }
        let mut weights_shape = vec![1; sampling.axes.len()];
        weights_shape[index] = axis.to;
        let mut sum: Option<String> = None;
        for tap in 0..taps.first()?.len() {
            let places: Vec<f64> = taps.iter().map(|taps| taps[tap].0.clamp(0.0, last).into()).collect();
            let places = new.constant(INT32, &[axis.to], &places);
            let mut share = new.gather(&resized, &places, index);
            if sampling.mode != "nearest" {
                let weights: Vec<f64> = taps.iter().map(|taps| taps[tap].1.into()).collect();
                let weights = new.constant(site.element(0), &weights_shape, &weights);
                share = new.node("Mul", &[&share, &weights]);
            }
            sum = Some(match sum {
                Some(sum) => new.node("Add", &[&sum, &share]),
                None => share,
            });
        }
        resized = sum?;
    }
    Some(new.finish())
}

/// Gives the weight of the taps beyond 0 and `last` to the others.
fn exclude_outside(taps: &mut [(f32, f32)], last: f32) {
    let is_inside = |place: f32| (0.0..=last).contains(&place);
    let total: f32 = taps.iter().filter(|(place, _)| is_inside(*place)).map(|(_, weight)| weight).sum();
    for (place, weight) in taps {
        *weight = if is_inside(*place) { *weight / total } else { 0.0 };
    }
}
