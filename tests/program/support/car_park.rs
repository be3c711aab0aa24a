//! A car park with two bays: a detector, pictures for it, and a live camera that shows them.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rten_onnx::onnx::*;

use super::Project;
use super::mocks::{read_head, serve};
use super::network::{int, node, value};

/// It finds a car in the left bay if the picture is red, and one in the right bay if it is green.
pub const CARS: &str = "[models.m]\nfile = 'cars.onnx'\ndecoder = 'yolov10'\nresize = 'stretch'\n\
    labels = ['car', 'van']\n";
/// Both cars stand in this zone.
pub const BAYS: &str = "[models.m.zones.bays]\npolygon = [[0.05, 0.4], [0.95, 0.4], [0.95, 0.9], [0.05, 0.9]]\n";

#[derive(Clone, Copy)]
pub enum CarPark {
    Empty,
    LeftCar,
    RightCar,
    BothCars,
    /// The lens is covered, so there is only the sensor's noise.
    Covered,
}

impl CarPark {
    /// The ground is a blue pattern, which gives the picture detail and means nothing to the detector.
    pub fn picture(self, width: u32) -> image::RgbImage {
        let red = if matches!(self, Self::LeftCar | Self::BothCars) { 230 } else { 0 };
        let green = if matches!(self, Self::RightCar | Self::BothCars) { 230 } else { 0 };
        let mut random = fastrand::Rng::with_seed(1);
        image::RgbImage::from_fn(width, width * 3 / 4, |x, y| {
            let is_blue = (16 * x / width + 16 * y / width).is_multiple_of(2);
            image::Rgb(match self {
                Self::Covered => [random.u8(..12); 3],
                _ => [red, green, if is_blue { 200 } else { 0 }],
            })
        })
    }

    pub fn write(self, project: &Project, name: &str) {
        self.picture(64).save(project.write(name, "")).unwrap();
    }

    pub fn write_detector(project: &Project) {
        let floats = |name: &str, dims: &[i64], float_data: Vec<f32>| TensorProto {
            name: Some(name.into()),
            dims: dims.into(),
            data_type: Some(DataType::FLOAT),
            float_data,
            ..Default::default()
        };
        let boxes = [[2.0, 8.0, 5.0, 11.0, 0.0, 0.0], [11.0, 8.0, 14.0, 11.0, 0.0, 0.0]].concat();
        let score = [0.0, 0.0, 0.0, 0.0, 1.0, 0.0];
        let graph = GraphProto {
            node: vec![
                node("GlobalAveragePool", &["image"], "pooled", Vec::new()),
                node("Flatten", &["pooled"], "colour", int("axis", 2)),
                node("MatMul", &["colour", "score"], "by_colour", Vec::new()),
                node("MatMul", &["red_and_green", "by_colour"], "scores", Vec::new()),
                node("Add", &["base", "scores"], "boxes", Vec::new()),
            ],
            initializer: vec![
                floats("score", &[1, 6], score.into()),
                floats("red_and_green", &[2, 3], vec![1.0, 0.0, 0.0, 0.0, 1.0, 0.0]),
                floats("base", &[1, 2, 6], boxes),
            ],
            input: vec![value("image", DataType::FLOAT, &[1, 3, 16, 16])],
            output: vec![value("boxes", DataType::FLOAT, &[1, 2, 6])],
            value_info: Vec::new(),
        };
        let opset_import = vec![OperatorSetIdProto { domain: Some(String::new()), version: Some(13) }];
        let model = ModelProto { ir_version: Some(7), graph: Some(graph), opset_import, ..Default::default() };
        project.write("cars.onnx", model.write_buf().unwrap());
    }
}

/// An MJPEG camera at about 20 FPS. It hangs up while it has no picture, as at first.
pub struct CarParkCamera {
    port: u16,
    /// These are sent in turn, over and over.
    jpegs: Arc<Mutex<VecDeque<Vec<u8>>>>,
}

impl CarParkCamera {
    pub fn start() -> Self {
        let jpegs: Arc<Mutex<VecDeque<Vec<u8>>>> = Arc::default();
        let shown = jpegs.clone();
        let port = serve(None, move |link| {
            read_head(link)?;
            link.write_all(b"HTTP/1.0 200 OK\r\nContent-Type: multipart/x-mixed-replace; boundary=frame\r\n\r\n")?;
            loop {
                let mut jpegs = shown.lock();
                let Some(jpeg) = jpegs.front().cloned() else { return Ok(()) };
                jpegs.rotate_left(1);
                drop(jpegs);
                write!(link, "--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {}\r\n\r\n", jpeg.len())?;
                link.write_all(&[&jpeg[..], b"\r\n"].concat())?;
                std::thread::sleep(Duration::from_millis(50));
            }
        });
        Self { port, jpegs }
    }

    pub fn source(&self) -> String {
        format!("source = 'http://127.0.0.1:{}/'\n", self.port)
    }

    pub fn show(&self, scene: CarPark, width: u32) {
        self.play([scene.picture(width)]);
    }

    pub fn play(&self, pictures: impl IntoIterator<Item = image::RgbImage>) {
        let encode = |picture: image::RgbImage| {
            let mut jpeg = Vec::new();
            image::codecs::jpeg::JpegEncoder::new_with_quality(&mut jpeg, 95).encode_image(&picture).unwrap();
            jpeg
        };
        let jpegs = pictures.into_iter().map(encode).collect();
        *self.jpegs.lock() = jpegs;
    }

    pub fn hang_up(&self) {
        self.jpegs.lock().clear();
    }
}
