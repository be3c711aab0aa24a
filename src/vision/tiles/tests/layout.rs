use std::sync::Arc;

use crate::vision::{Frame, Part, Tiles, Tiling};

fn tiled(tiles: Tiles) -> Tiling {
    Tiling { tiles: Some(tiles), ..Tiling::default() }
}

#[test]
fn tiles_cover_the_region_with_a_fifth_in_common() {
    let parts = tiled(Tiles::Grid([3, 2])).parts([1920, 1080], [416, 416]);
    let corners: Vec<[i32; 4]> = parts.iter().map(|part| part.corners.map(|edge| edge as i32)).collect();
    assert_eq!(corners[..4], [[0, 0, 1920, 1080], [0, 0, 739, 600], [590, 0, 1330, 600], [1180, 0, 1920, 600]]);
    assert_eq!((corners.len(), corners[6]), (7, [1180, 480, 1920, 1080]));
    assert_eq!(Tiling::default().parts([641, 481], [416, 416]), [Part { index: 0, corners: [0.0, 0.0, 641.0, 481.0] }]);
}

#[test]
fn a_part_is_exactly_what_is_cut_from_a_frame_of_any_size() {
    for size in [[1, 1], [3, 2], [17, 9], [641, 481]] {
        let frame = Frame::from_rgb(size, Arc::new(vec![0; 3 * size[0] * size[1]])).unwrap();
        for region in [None, Some([0.33, 0.21, 0.77, 1.0]), Some([0.999, 0.0, 1.0, 0.001])] {
            for grid in [[2, 1], [3, 5], [8, 8], [64, 1]] {
                let parts = Tiling { region, ..tiled(Tiles::Grid(grid)) }.parts(frame.size(), [64, 64]);
                assert_eq!(parts.len(), 1 + grid[0] * grid[1]);
                assert_eq!(parts[1].corners[..2], parts[0].corners[..2]);
                assert_eq!(parts[parts.len() - 1].corners[2..], parts[0].corners[2..]);
                for part in parts {
                    let (cut, [left, top]) = frame.cropped(part.corners);
                    let [width, height] = cut.size();
                    assert_eq!([left, top, left + width, top + height].map(|edge| edge as f32), part.corners);
                }
            }
        }
    }
}

#[test]
fn auto_goes_by_the_sizes_of_the_region_and_the_input() {
    let cases = [
        ([640, 480], [416, 416], [1, 1]),
        ([1280, 720], [640, 640], [1, 1]),
        ([900, 830], [416, 416], [1, 1]),
        ([1280, 720], [416, 416], [2, 1]),
        ([1920, 1080], [416, 416], [3, 2]),
        ([1080, 1920], [416, 416], [2, 3]),
        ([1920, 1080], [640, 640], [2, 1]),
        ([1920, 1080], [640, 384], [2, 2]),
        ([3840, 2160], [640, 640], [4, 2]),
        ([3840, 2160], [416, 416], [5, 3]),
        ([7680, 4320], [320, 320], [5, 3]),
        ([8192, 400], [416, 416], [13, 1]),
    ];
    for (frame_size, input_size, grid) in cases {
        assert_eq!(tiled(Tiles::Auto).grid(frame_size, input_size), grid, "{frame_size:?} into {input_size:?}");
    }
    let quarter = Tiling { region: Some([0.5, 0.5, 1.0, 1.0]), ..tiled(Tiles::Auto) };
    assert_eq!(quarter.grid([3840, 2160], [416, 416]), [3, 2]);
}
