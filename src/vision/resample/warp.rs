//! Sampling through any affine map, for aligned faces. Their inputs are small, so it goes pixel by pixel.

use crate::vision::Sampling;

struct Taps {
    first: i32,
    second: i32,
    second_weight: f32,
    /// 1 inside the frame, falling to 0 a pixel beyond it.
    coverage: f32,
}

fn taps(position: f32, extent: i32) -> Taps {
    let inside = position.clamp(0.0, (extent - 1) as f32);
    let first = inside as i32;
    Taps {
        first,
        second: (first + 1).min(extent - 1),
        second_weight: inside - first as f32,
        coverage: (1.0 - (position - inside).abs()).max(0.0),
    }
}

pub fn fill(sampling: &Sampling, pixels: &[u8], tensor: &mut [f32]) {
    let [width, height] = sampling.tensor_size;
    for (x, y) in (0..height).flat_map(|y| (0..width).map(move |x| (x, y))) {
        let position = sampling.warp.apply([x as f32, y as f32]);
        let [across, down] = [0, 1].map(|axis| taps(position[axis], sampling.frame_size[axis]));
        let source = sampling.channels.map(|channel| {
            let [upper, lower] = [down.first, down.second].map(|row| {
                let [left, right] = [across.first, across.second]
                    .map(|column| f32::from(pixels[(channel.row(row) + channel.column(column)) as usize]));
                left + (right - left) * across.second_weight
            });
            upper + (lower - upper) * down.second_weight
        });
        for channel in 0..sampling.tensor_channels as usize {
            let [a, b, c, constant] = sampling.matrix[channel];
            let mixed = (a * source[0] + b * source[1] + c * source[2] + constant).clamp(0.0, 255.0);
            let pixel = (mixed * across.coverage * down.coverage + sampling.rounding).trunc();
            let at = (y * width + x) * sampling.pixel_stride + channel as i32 * sampling.channel_stride;
            tensor[at as usize] = pixel * sampling.scale[channel] + sampling.bias[channel];
        }
    }
}
