use ::tiff::encoder::{Compression, TiffEncoder, colortype};
use ::tiff::tags::Tag;
use image::codecs::gif::GifEncoder;
use image::{Delay, ImageBuffer, ImageEncoder, Luma, Rgb, Rgba, RgbaImage};

use super::*;
use crate::camera::orientation::{Orientation, upright};

const SIDE: u32 = 40;

fn encoded(picture: impl Into<DynamicImage>, format: ImageFormat) -> Vec<u8> {
    let mut bytes = Cursor::new(Vec::new());
    picture.into().write_to(&mut bytes, format).unwrap();
    bytes.into_inner()
}

fn kind_of(bytes: &[u8]) -> FileKind {
    FileKind::of_content(Cursor::new(bytes))
}

fn pixel(frame: &Frame, x: i32, y: i32) -> [u8; 3] {
    frame.channels().map(|channel| frame.bytes()[(channel.row(y) + channel.column(x)) as usize])
}

/// Three upright bands of those values.
fn bands<T: Copy>(values: [T; 3]) -> Vec<T> {
    (0..SIDE * SIDE).map(|index| values[(index % SIDE * 3 / SIDE) as usize]).collect()
}

fn greys_of_bands(file: &[u8]) -> [u8; 3] {
    let frame = decode_picture(file).unwrap();
    [5, 20, 35].map(|x| pixel(&frame, x, 30)[0])
}

fn tiff_of<C: colortype::ColorType>(pages: &[&[C::Inner]]) -> Vec<u8>
where
    [C::Inner]: ::tiff::encoder::TiffValue,
{
    let mut bytes = Cursor::new(Vec::new());
    let mut encoder = TiffEncoder::new(&mut bytes).unwrap().with_compression(Compression::Lzw);
    for page in pages {
        encoder.write_image::<C>(SIDE, SIDE, page).unwrap();
    }
    bytes.into_inner()
}

#[test]
fn every_format_is_known_by_its_content_and_a_cut_file_is_refused() {
    use ImageFormat::{Bmp, Gif, Jpeg, Png, Pnm, Tiff, WebP};
    for format in [Bmp, Gif, Jpeg, Png, Pnm, Tiff, WebP] {
        let file = encoded(RgbImage::from_pixel(48, 32, Rgb([200, 100, 50])), format);
        assert_eq!((kind_of(&file), picture_size(&file).unwrap()), (FileKind::Picture, [48, 32]), "{format:?}");
        let [red, green, blue] = pixel(&decode_picture(&file).unwrap(), 47, 31);
        assert!(red.abs_diff(200) + green.abs_diff(100) + blue.abs_diff(50) < 5, "{format:?}");
        assert!(decode_picture(&file[..file.len() / 2]).is_err(), "{format:?}");
    }
    for text in ["", "P1 is the north gate", "BMW\nAudi\nSkoda\nVolkswagen\nToyota\nRenault\n"] {
        assert_eq!(kind_of(text.as_bytes()), FileKind::Other, "{text}");
    }
}

#[test]
fn a_narrow_range_is_stretched_whatever_faulty_pixels_it_has() {
    let mut thermal = bands([7900_u16, 8000, 8300]);
    thermal[85] = u16::MAX;
    thermal[400..440].fill(0);
    for index in [700, 701, 740, 741] {
        thermal[index] = 16_383;
    }
    let picture = ImageBuffer::<Luma<u16>, _>::from_raw(SIDE, SIDE, thermal).unwrap();
    for format in [ImageFormat::Png, ImageFormat::Tiff, ImageFormat::Pnm] {
        assert_eq!(greys_of_bands(&encoded(picture.clone(), format)), [0, 64, 255], "{format:?}");
    }
    let mut celsius = bands([18.0, 23.0, 38.0]);
    celsius[3] = f32::NAN;
    assert_eq!(greys_of_bands(&tiff_of::<colortype::Gray32Float>(&[&celsius])), [0, 64, 255]);
    assert_eq!(greys_of_bands(&tiff_of::<colortype::GrayI16>(&[&bands([-100, 0, 300])])), [0, 64, 255]);
    let twelve_bits = bands([[0, 0, 0], [1000, 2000, 3000], [4000; 3]]);
    let frame = decode_picture(&tiff_of::<colortype::RGB16>(&[twelve_bits.as_flattened()])).unwrap();
    assert_eq!(pixel(&frame, 20, 20), [64, 128, 191]);
}

#[test]
fn a_border_with_no_data_is_not_part_of_the_range() {
    // The first rows are the border, and the scene has five bands.
    let scene = |border: f32, values: [f32; 5]| -> Vec<f32> {
        (0..SIDE * SIDE)
            .map(|index| if index < 8 * SIDE { border } else { values[(index % SIDE / 8) as usize] })
            .collect()
    };
    let celsius = scene(-9999.0, [18.0, 19.0, 23.0, 38.0, 38.0]);
    assert_eq!(greys_of_bands(&tiff_of::<colortype::Gray32Float>(&[&celsius])), [0, 64, 255]);
    for border in [0.0, 65_535.0] {
        let counts = scene(border, [7900.0, 7950.0, 8000.0, 8100.0, 8300.0]);
        let counts: Vec<u16> = counts.iter().map(|count| *count as u16).collect();
        assert_eq!(greys_of_bands(&tiff_of::<colortype::Gray16>(&[&counts])), [0, 64, 255], "{border}");
    }
}

#[test]
fn a_file_that_is_cut_in_its_second_picture_is_not_one_picture() {
    let mut noise = vec![0; (SIDE * SIDE) as usize];
    fastrand::Rng::with_seed(1).fill(&mut noise);
    let frame = || image::Frame::new(picture_of([SIDE as usize; 2], noise.clone()).unwrap().to_rgba8());
    let mut gif = Vec::new();
    GifEncoder::new(&mut gif).encode_frames([frame(), frame()]).unwrap();
    for file in [gif, tiff_of::<colortype::Gray8>(&[&noise, &noise])] {
        let cut = &file[..file.len() * 4 / 5];
        assert_eq!(kind_of(cut), FileKind::Sequence);
        assert_eq!(pages_in(Cursor::new(cut)).unwrap().map(|page| page.is_ok()).collect::<Vec<_>>(), [true, false]);
    }
    let one = encoded(RgbImage::new(8, 8), ImageFormat::Gif);
    assert_eq!(kind_of(&one[..one.len() - 1]), FileKind::Picture, "a GIF may lack its last byte");
}

#[test]
fn a_wide_range_keeps_its_look() {
    let deep = bands([40_u16, 100, 200].map(|grey| grey * 257));
    assert_eq!(greys_of_bands(&tiff_of::<colortype::Gray16>(&[&deep])), [40, 100, 200]);
    assert_eq!(greys_of_bands(&tiff_of::<colortype::Gray32Float>(&[&bands([0.2, 0.4, 0.8])])), [51, 102, 204]);
    assert_eq!(greys_of_bands(&tiff_of::<colortype::Gray8>(&[&bands([100, 101, 102])])), [100, 101, 102]);
}

#[test]
fn a_tiff_gives_each_page_but_no_preview() {
    let mut file = Cursor::new(Vec::new());
    let mut encoder = TiffEncoder::new_big(&mut file).unwrap();
    for (grey, kind) in [(1_u8, 1_u32), (2, 0), (3, 1), (4, 2)] {
        let mut page = encoder.new_image::<colortype::Gray8>(SIDE, SIDE).unwrap();
        page.encoder().write_tag(Tag::NewSubfileType, kind).unwrap();
        page.write_data(&bands([grey; 3])).unwrap();
    }
    let file = file.into_inner();
    assert_eq!(kind_of(&file), FileKind::Sequence);
    let greys = pages_in(Cursor::new(&file)).unwrap().map(|page| page.unwrap().picture.as_bytes()[0]);
    assert_eq!(greys.collect::<Vec<_>>(), [2, 4]);
}

#[test]
fn an_animation_gives_each_frame_with_its_delay_and_ends_where_it_is_cut() {
    let mut file = Vec::new();
    let frame = |ms| {
        let picture = RgbaImage::from_pixel(8, 8, Rgba([ms as u8, 0, 0, 255]));
        image::Frame::from_parts(picture, 0, 0, Delay::from_numer_denom_ms(ms, 1))
    };
    GifEncoder::new(&mut file).encode_frames([40, 0, 250].map(frame)).unwrap();
    assert_eq!(kind_of(&file), FileKind::Sequence);
    let delays = pages_in(Cursor::new(&file)).unwrap().map(|page| page.unwrap().duration.unwrap().as_millis());
    assert_eq!(delays.collect::<Vec<_>>(), [40, 100, 250]);
    let cut = pages_in(Cursor::new(&file[..file.len() - 10])).unwrap().map(|page| page.is_ok());
    assert_eq!(cut.take(9).collect::<Vec<_>>(), [true, true, false]);
}

#[test]
fn jpegs_of_one_size_in_a_row_are_a_video_and_a_smaller_one_is_a_preview() {
    let [photograph, preview] = [32, 8].map(|side| encoded(RgbImage::new(side, side), ImageFormat::Jpeg));
    assert_eq!(kind_of(&photograph.repeat(2)), FileKind::Other);
    let with_preview = [photograph, preview].concat();
    assert_eq!(kind_of(&with_preview), FileKind::Picture);
    assert_eq!(decode_picture(&with_preview).unwrap().size(), [32, 32]);
}

#[test]
fn a_file_and_a_stream_s_frame_are_turned_alike_for_every_exif_orientation() {
    // For EXIF's values 1 to 8, where the stored top left corner is shown, as its column and its row.
    let corners = [[0, 0], [31, 0], [31, 15], [0, 15], [0, 0], [15, 0], [15, 31], [0, 31]];
    let stored = RgbImage::from_fn(32, 16, |x, y| Rgb([if x < 8 && y < 8 { 255 } else { 0 }; 3]));
    for (value, [x, y]) in (1..).zip(corners) {
        let mut jpeg = Vec::new();
        let mut encoder = image::codecs::jpeg::JpegEncoder::new(&mut jpeg);
        let exif = [&b"MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0"[..], &[value], &[0; 6]].concat();
        encoder.set_exif_metadata(exif).unwrap();
        stored.write_with_encoder(encoder).unwrap();
        let as_stored = jpeg::decode(&jpeg, &mut Default::default()).unwrap();
        let orientation = jpeg::Headers::of(&jpeg).unwrap().orientation;
        assert_eq!(Some(orientation), Orientation::from_exif(value));
        for frame in [decode_picture(&jpeg).unwrap(), upright(as_stored, orientation)] {
            assert_eq!(frame.size(), if value <= 4 { [32, 16] } else { [16, 32] });
            assert!(pixel(&frame, x, y)[0] > 200, "orientation {value}");
        }
    }
}
