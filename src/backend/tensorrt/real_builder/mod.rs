//! Every graph that tasuki hands over, through NVIDIA's own parser and builder. That proves forms, types, shapes and
//! modes for today's TensorRT. It proves nothing of an older builder, of values or of speed.

mod checker;
mod variants;

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use super::version::Version;
use crate::model::{Hub, ModelSource, Onnx, catalog, digest};
use checker::{Checker, quantised_copies, small_graphs};
use variants::{Variants, targets};

/// The text readers leave their width open, and each has a height of its own.
const OPEN_SIZES: [Option<[usize; 2]>; 3] = [None, Some([320, 48]), Some([320, 32])];

struct Model {
    name: String,
    onnx: Onnx,
}

/// Every ONNX file under the folder, just as it is.
fn models_under(folder: &Path, hub: &Hub) -> Vec<Model> {
    let mut models = Vec::new();
    for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            models.extend(models_under(&path, hub));
        } else if path.extension() == Some("onnx".as_ref()) {
            let name = path.file_stem().unwrap().to_string_lossy().into();
            models.push(Model { name, onnx: ModelSource::File(path).fetch(hub).unwrap() });
        }
    }
    models
}

fn with_input_size(Model { name, onnx }: Model) -> Model {
    let sized = OPEN_SIZES.into_iter().find_map(|size| onnx.clone().with_input_size(size).ok());
    Model { onnx: sized.unwrap_or_else(|| panic!("{name} takes none of the sizes")), name }
}

/// A model that tasuki itself refuses for one TensorRT.
struct Refusal {
    model: String,
    version: Version,
    cause: String,
}

#[derive(Default)]
struct Report {
    /// Graphs with the same bytes count once.
    graphs: usize,
    builds: usize,
    /// For each operator, the number of nodes whose modes were compared with the original's.
    read_back: BTreeMap<String, usize>,
    refusals: Vec<Refusal>,
    /// The models that cannot be cut for some version.
    uncut: Vec<String>,
    faults: Vec<String>,
}

fn check_model(Model { name, onnx }: &Model, checker: &mut Checker, report: &Mutex<Report>) {
    let folder = tempfile::tempdir().unwrap();
    let original = folder.path().join("original.onnx");
    std::fs::write(&original, onnx.to_bytes()).unwrap();
    let with_batch_axis = Variants::new(onnx, true);
    let with_any_axes = Variants::new(onnx, false);
    let mut digests = HashSet::new();
    for target in targets(onnx) {
        let version = format!("{}{}", target.version, if target.has_int8 { " with INT8" } else { "" });
        let mut check = |title: &str, graph: &[u8]| {
            if !digests.insert(digest(&[graph])) {
                return;
            }
            let title = format!("{name} for {version}, {title}");
            let path = folder.path().join(format!("{title}.onnx"));
            std::fs::write(&path, graph).unwrap();
            let findings = checker.check(&path, &original);
            std::fs::remove_file(path).unwrap();
            let mut report = report.lock().unwrap();
            report.graphs += 1;
            report.builds += findings.builds;
            report.faults.extend(findings.faults.iter().map(|fault| format!("{title}: {fault}")));
            for operator in findings.read_back {
                *report.read_back.entry(operator).or_default() += 1;
            }
        };
        let variants = if target.version.major == 6 { &with_batch_axis } else { &with_any_axes };
        let is_taken = variants.hand_over(&variants.whole, target, &mut check);
        let is_taken_in_slices = match &variants.sliced {
            Ok(sliced) if is_taken.is_ok() => variants.hand_over(sliced, target, &mut check),
            _ => Ok(()),
        };
        let mut report = report.lock().unwrap();
        if let Err(error) = is_taken {
            report.refusals.push(Refusal { model: name.clone(), version: target.version, cause: error.to_string() });
        }
        if let Err(error) = is_taken_in_slices {
            report.faults.push(format!("{name} for {version}: tasuki takes it whole, but not in slices: {error}"));
        }
    }
    if with_batch_axis.sliced.is_err() || with_any_axes.sliced.is_err() {
        report.lock().unwrap().uncut.push(name.clone());
    }
}

/// Uses every core. The models with the most nodes go first, so that the cores finish together.
fn check_all(mut models: Vec<Model>) -> Report {
    let count = models.len();
    models.sort_by_key(|model| model.onnx.operators().count());
    let queue = Mutex::new(models);
    let next_model = || queue.lock().unwrap().pop();
    let report = Mutex::new(Report::default());
    let work = || {
        let mut checker = Checker::start();
        while let Some(model) = next_model() {
            check_model(&model, &mut checker, &report);
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().unwrap().get() {
            scope.spawn(work);
        }
    });
    let report = report.into_inner().unwrap();
    let Report { graphs, builds, read_back, .. } = &report;
    eprintln!("{count} models gave {graphs} different graphs, which took {builds} builds. Read back: {read_back:?}");
    report
}

impl Report {
    /// A graph that tasuki refuses is never handed over, so refusals are allowed only before `taken_since`.
    fn assert_is_clean(&self, taken_since: (i32, i32)) {
        assert!(self.faults.is_empty(), "{} faults:\n{}", self.faults.len(), self.faults.join("\n"));
        for Refusal { model, version, cause } in &self.refusals {
            // That model is quantised dynamically, with operators that no TensorRT has.
            let is_expected = !version.at_least(taken_since) || model == "yolov8n_int8";
            assert!(is_expected, "tasuki refuses {model} for TensorRT {version}: {cause}");
        }
    }

    fn assert_has_read_back(&self, operators: &str) {
        for operator in operators.split_whitespace() {
            assert!(self.read_back.contains_key(operator), "no {operator} was read back");
        }
    }
}

#[test]
#[ignore = "runs under scripts/test-real-builder"]
fn real_models_are_read_as_they_are_meant_and_built() {
    let data = PathBuf::from(std::env::var_os("TASUKI_TEST_DATA").expect("this test needs TASUKI_TEST_DATA"));
    let state = tempfile::tempdir().unwrap();
    let hub = Hub::new(state.path());
    let quantised = quantised_copies(&data.join("models/yolov8n_float.onnx"));
    let files = [&data, quantised.path()].map(|folder| models_under(folder, &hub));
    let mut models: Vec<Model> = files.into_iter().flatten().map(with_input_size).collect();
    // The others come as ONNX files from addresses that the tests do not reach.
    for entry in catalog::entries().iter().filter(|entry| entry.onnx_file().is_none()) {
        models.push(Model { name: entry.name.into(), onnx: entry.build(&hub, None).unwrap() });
    }
    let report = check_all(models);
    report.assert_is_clean((7, 0));
    assert!(report.uncut.is_empty(), "these were not checked in slices: {:?}", report.uncut);
    report.assert_has_read_back("AveragePool Conv GridSample MaxPool Pad Resize Softmax TopK");
}

#[test]
#[ignore = "runs under scripts/test-real-builder"]
fn modes_that_the_real_models_lack_are_read_as_they_are_meant_and_built() {
    let folder = small_graphs();
    let models = models_under(&folder.path().join("modes"), &Hub::new(folder.path()));
    let report = check_all(models);
    report.assert_is_clean((10, 0));
    report.assert_has_read_back(
        "ArgMax ArgMin AveragePool Conv Gelu GlobalMaxPool GridSample LayerNormalization LogSoftmax MaxPool Pad \
         ReduceMean ReduceSum Resize Softmax TopK Upsample",
    );
}

#[test]
#[ignore = "runs under scripts/test-real-builder"]
fn a_graph_that_is_refused_or_misread_is_a_fault() {
    let folder = small_graphs();
    let path = |name: &str| folder.path().join(format!("wrong/{name}.onnx"));
    let mut checker = Checker::start();
    assert_eq!(checker.check(&path("sample"), &path("sample")).faults, [""; 0]);
    for (graph, original, fault) in [
        ("missing-input", "sample", "the parser refuses it"),
        ("other-padding", "sample", "its padding is read as CLAMP, and means FILL"),
        ("other-shape", "sample", "'y' is read with the shape (1, 4, 5, 3)"),
        ("other-pads", "pads", "its leading padding is read as [0, 0, 2, 1], and means [0, 0, 1, 2]"),
        // Only the older release does this, as the parser of every Orin does.
        ("new-name", "new-name", "its interpolation is read as NEAREST, and means LINEAR"),
        ("too-many", "too-many", "the builder refuses it"),
    ] {
        let faults = checker.check(&path(graph), &path(original)).faults.join("\n");
        assert!(faults.contains(fault), "{graph}: {faults}");
    }
}
