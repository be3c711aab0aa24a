//! Where a region and its tiles lie in a frame, and how many tiles `auto` takes.

pub const MAX_TILES: usize = 64;
/// Neighbouring tiles share this much of their side, so that a small object is whole in one of them.
const OVERLAP: f32 = 0.2;
/// `auto` takes the fewest tiles that shrink by no more than this on their way into the input.
const MAX_SHRINK: f32 = 2.0;
/// Each tile is a turn, so `auto` lets the tiles of a very large frame shrink more rather than take more than these.
const MAX_AUTO_TILES: usize = 16;
/// Tiles that enlarge objects by less than this are not worth their turns.
const MIN_GAIN: f32 = 1.25;

/// A part begins on an even pixel, where a frame has a whole sample of colour.
fn even_below(pixel: f32) -> f32 {
    (pixel / 2.0).floor() * 2.0
}

/// Returns the corners in pixels of a region that is given in fractions. It has at least one pixel.
pub fn region_in(region: [f32; 4], frame_size: [i32; 2]) -> [f32; 4] {
    let [[left, right], [top, bottom]] = [0, 1].map(|axis| {
        let length = frame_size[axis].max(1) as f32;
        let start = even_below((region[axis] * length).round().clamp(0.0, length - 1.0));
        [start, (region[axis + 2] * length).round().clamp(start + 1.0, length)]
    });
    [left, top, right, bottom]
}

/// Returns the side of each of `count` tiles that cover `length`.
fn tile_side(length: f32, count: usize) -> f32 {
    length / (1.0 + (count - 1) as f32 * (1.0 - OVERLAP))
}

/// Returns the corners of the tiles, row after row. A grid of one is the region itself, and has no tiles.
pub fn tiles(region: [f32; 4], grid: [usize; 2]) -> Vec<[f32; 4]> {
    if grid == [1, 1] {
        return Vec::new();
    }
    let [columns, rows] = [0, 1].map(|axis| {
        let side = tile_side(region[axis + 2] - region[axis], grid[axis]);
        let span = |index: usize| {
            let start = region[axis] + index as f32 * side * (1.0 - OVERLAP);
            [even_below(start), (start + side).ceil().min(region[axis + 2])]
        };
        (0..grid[axis]).map(span).collect::<Vec<_>>()
    });
    rows.iter().flat_map(|[top, bottom]| columns.iter().map(|[left, right]| [*left, *top, *right, *bottom])).collect()
}

/// Returns the columns and rows for `auto`.
pub fn choose_grid(region: [f32; 4], input_size: [usize; 2]) -> [usize; 2] {
    let shrinks = |grid: [usize; 2]| {
        [0, 1].map(|axis| tile_side(region[axis + 2] - region[axis], grid[axis]) / input_size[axis].max(1) as f32)
    };
    let shrink = |grid: [usize; 2]| shrinks(grid)[0].max(shrinks(grid)[1]);
    let mut grid = [1, 1];
    while shrink(grid) > MAX_SHRINK {
        let [across, down] = shrinks(grid);
        let finer = if across >= down { [grid[0] + 1, grid[1]] } else { [grid[0], grid[1] + 1] };
        if finer[0] * finer[1] > MAX_AUTO_TILES {
            break;
        }
        grid = finer;
    }
    if shrink([1, 1]) < MIN_GAIN * shrink(grid) { [1, 1] } else { grid }
}
