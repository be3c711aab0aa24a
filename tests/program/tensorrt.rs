//! The TensorRT back end against the stand-ins, with a generated network.

use std::process::Command;

use crate::support::*;

const COLOR: [u8; 3] = [30, 200, 90];
const INFER: [&str; 4] = ["infer", "tasuki.toml", "m", "color.png"];

fn set_up(version: &str, network: MeanColor, lines: &str) -> (Project, Standin) {
    let mut project = Project::new();
    let standin = Standin::install(&mut project, version);
    project.write("mean.onnx", network.onnx());
    project.write_picture("color.png", COLOR);
    project.configure("tensorrt", &format!("{}{lines}", MeanColor::TABLE));
    (project, standin)
}

fn assert_works(project: &Project) {
    MeanColor::assert_sees(&project.infer("color.png"), COLOR, 0.01);
}

fn use_engine(project: &Project, plan: &[u8], lines: &str) {
    project.write("ready.engine", plan);
    project.configure("tensorrt", &(MeanColor::TABLE.replace("mean.onnx", "ready.engine") + lines));
}

#[test]
fn every_version_builds_cuts_and_runs_without_a_leak() {
    for (version, _) in Standin::VERSIONS {
        let (project, standin) = set_up(version, MeanColor::default(), "slices = 3");
        assert_works(&project);
        let calls = standin.take_clean_calls();
        let builds = Standin::details(&calls, "build");
        // From 11 on it is the weights that are FP16, and the first slice has none.
        assert!(
            builds.len() == 3 && builds[1..].iter().all(|build| build.starts_with("fp16")),
            "{version}: {builds:?}"
        );
        if !version.starts_with(['6', '7']) {
            assert!(builds[2].ends_with("timings=2"), "{version}");
        }
        let runner = calls.iter().find(|call| call.name == "enqueue").unwrap().process;
        assert!(calls.iter().all(|call| call.name != "build" || call.process != runner), "builds are in a child");
        // Two outputs come down and nothing goes up: frames are mapped, and what crosses the cuts stays.
        let runs = Standin::details(&calls, "enqueue").len() / 3;
        assert_eq!(Standin::details(&calls, "cuMemcpyHtoDAsync_v2").len(), 0);
        assert_eq!(Standin::details(&calls, "cuMemcpyDtoHAsync_v2").len(), 2 * runs);
    }
}

#[test]
fn every_version_loads_ready_engines() {
    for (version, _) in Standin::VERSIONS {
        let (project, standin) = set_up(version, MeanColor::default(), "");
        let [major, minor, patch] = version.split('.').map(|part| part.parse().unwrap()).collect::<Vec<u32>>()[..]
        else {
            panic!()
        };
        let number = major * if major < 10 { 1000 } else { 10_000 } + minor * 100 + patch;
        let dynamic = Standin::plan(
            &format!("version={number}\nprofiles=2"),
            &MeanColor { dynamic: true, ..Default::default() }.onnx(),
        );
        use_engine(&project, &dynamic, "input_size = [40, 24]");
        assert_works(&project);
        if major < 10 {
            use_engine(
                &project,
                &Standin::plan(&format!("version={number}\nimplicit=1"), &MeanColor::default().onnx()),
                "",
            );
            assert_works(&project);
        }
        assert!(Standin::details(&standin.take_clean_calls(), "build").is_empty());
    }
}

#[test]
fn takes_fp16_bytes_and_dynamic_shapes_as_the_cpu_does() {
    let plain = MeanColor::default();
    let cases = [
        (MeanColor { fp16: true, ..plain }, "precision = 'fp32'"),
        (MeanColor { bytes: true, ..plain }, ""),
        (MeanColor { dynamic: true, ..plain }, "input_size = [33, 7]\nslices = 2"),
    ];
    for (version, backend) in [("8.2.1", "tensorrt"), ("11.4.1", "tensorrt"), ("8.2.1", "cpu")] {
        let (project, _) = set_up(version, plain, "");
        for (network, lines) in &cases {
            project.write("mean.onnx", network.onnx());
            project.configure(backend, &format!("{}{lines}", MeanColor::TABLE));
            assert_works(&project);
        }
    }
}

#[test]
fn the_cache_goes_by_content_and_mends_itself() {
    let (mut project, standin) = set_up("8.2.1", MeanColor::default(), "");
    let builds = |project: &Project| {
        assert_works(project);
        Standin::details(&standin.take_clean_calls(), "build").iter().map(|build| &build[..4]).collect::<String>()
    };
    assert_eq!(builds(&project), "fp16");
    std::fs::rename(project.path("mean.onnx"), project.path("moved.onnx")).unwrap();
    let moved = MeanColor::TABLE.replace("mean.onnx", "moved.onnx");
    project.configure("tensorrt", &moved);
    assert_eq!(builds(&project), "");

    for kind in ["engines", "shims"] {
        let entry = project.path("state/cache-v1").join(kind).read_dir().unwrap().next().unwrap().unwrap().path();
        std::fs::write(&entry, &std::fs::read(&entry).unwrap()[..200]).unwrap();
    }
    assert_eq!(builds(&project), "fp16");
    assert_eq!(builds(project.set("STANDIN_FAULT", "foreign-plan")), "fp16");
    project.set("STANDIN_FAULT", "").configure("tensorrt", &(moved + "precision = 'fp32'"));
    assert_eq!(builds(&project), "fp32");
}

#[test]
fn an_unsupported_tensorrt_is_named_and_hides_no_supported_one() {
    let (mut project, standin) = set_up("10.3.0", MeanColor::default(), "");
    project.write("newer.cpp", "extern \"C\" int getInferLibVersion() { return 120100; }");
    project.shell(
        "mkdir newer && g++ -shared -fPIC newer.cpp -o newer/libnvinfer.so.12 && cp newer/*.12 newer/libnvinfer.so",
    );
    let libraries = standin.root.join("lib");
    let newer = project.path("newer");
    project.set("LD_LIBRARY_PATH", format!("{}:{}", newer.display(), libraries.display()));
    assert_works(&project);

    project.shell(&format!("rm newer/libnvinfer.so && cp {}/libcuda.so* newer", libraries.display()));
    project.set("LD_LIBRARY_PATH", newer);
    project.run(&INFER, 2).assert_logged(&["TensorRT 12.1.0 is not supported"]);

    project.shell("g++ -shared -fPIC newer.cpp -o libnvdla_compiler.so && echo > empty.cpp");
    project.shell("g++ -shared empty.cpp -Wl,--no-as-needed -L. -lnvdla_compiler -o newer/libnvinfer.so.10");
    project.run(&INFER, 2).assert_logged(&["libnvdla_compiler.so", "nvidia-l4t-dla-compiler"]);
}

#[test]
fn a_ready_engine_is_explained_when_it_cannot_load() {
    let (project, standin) = set_up("8.2.1", MeanColor::default(), "");
    let onnx = MeanColor::default().onnx();
    let dynamic = Standin::plan("version=8201", &MeanColor { dynamic: true, ..Default::default() }.onnx());
    let with_plugin = Standin::plan("version=8201\nplugin=CustomLayer", &onnx);
    let cases: [(&[u8], &str, &[&str]); 7] = [
        (
            &Standin::plan("version=8502", &onnx),
            "",
            &["another version of TensorRT than this one, 8.2.1", "build it on this machine"],
        ),
        (&Standin::plan("version=8201\ncompute=8.7", &onnx), "", &["another GPU", "got compute 8.7"]),
        (&with_plugin[..300], "", &["damaged, cut short"]),
        (&with_plugin, "", &["CustomLayer", "`plugins`"]),
        (&with_plugin, "plugins = ['libabsent.so']", &["plugin library cannot be loaded", "libabsent.so"]),
        (&dynamic, "", &["dynamic size", "input_size"]),
        (&dynamic, "input_size = [2000, 8]", &["maximum of 1280", "`input_size`"]),
    ];
    for (plan, lines, phrases) in cases {
        use_engine(&project, plan, lines);
        project.run(&INFER, 2).assert_logged(phrases);
    }

    let json = br#"{"names": {"0": "a"}}"#;
    let from_ultralytics = [&(json.len() as u32).to_le_bytes()[..], json, &with_plugin].concat();
    use_engine(
        &project,
        &from_ultralytics,
        &format!("slices = 4\nplugins = [{:?}]", standin.root.join("lib/libcustom_layer.so")),
    );
    let run = project.run(&INFER, 0);
    run.assert_logged(&["cannot be cut, and runs whole: it is a ready engine"]);
    MeanColor::assert_sees(&run.messages()[0], COLOR, 0.01);
    standin.take_clean_calls();
}

#[test]
fn a_missing_operator_is_named_before_the_build_or_by_the_parser() {
    let with = |extra| MeanColor { extra: Some(extra), ..Default::default() };
    let (project, standin) = set_up("8.2.1", with(("", "Hardmax")), "");
    project
        .run(&INFER, 2)
        .assert_logged(&["\"make_same\" is a Hardmax, which TensorRT 8.2.1 does not have", "Export the model again"]);
    assert!(Standin::details(&standin.take_calls(), "parse").is_empty());
    project.write("mean.onnx", with(("acme", "Magic")).onnx());
    project.run(&INFER, 2).assert_logged(&["node 7: Plugin not found", "Magic", "`plugins`"]);
}

#[test]
fn faults_of_the_gpu_end_with_their_cause_and_status_1() {
    let (mut project, standin) = set_up("8.2.1", MeanColor::default(), "fps = 30");
    project.set("STANDIN_FAULT", "device-busy").run(&INFER, 1).assert_logged(&["(46)", "Another process"]);
    project.set("STANDIN_FAULT", "no-device").run(&INFER, 1).assert_logged(&["CUDA_ERROR_NO_DEVICE", "`video` group"]);
    // Weights, three tensors and the scratch block.
    for allocation in 0..5 {
        project
            .set("STANDIN_FAULT", format!("oom:{allocation}"))
            .run(&INFER, 1)
            .assert_logged(&["CUDA_ERROR_OUT_OF_MEMORY", "smaller models"]);
    }
    let run = project.set("STANDIN_FAULT", "sticky:5").run(&["run", "tasuki.toml", "--print"], 1);
    run.assert_logged(&["model m: cuEventSynchronize failed with CUDA_ERROR_ILLEGAL_ADDRESS", "restart"]);
    assert!(!run.messages().is_empty());
    standin.take_clean_calls();
}

#[test]
fn sigterm_ends_it_even_when_the_gpu_hangs() {
    let (mut project, _) = set_up("8.2.1", MeanColor::default(), "fps = 30");
    let mut running = project.set("STANDIN_FAULT", "hang:3").appliance();
    running.wait_for_messages("type", "result", 3);
    wait_for("the hang", || {
        (std::fs::read_to_string(project.path("standin.log")).unwrap().contains("\thanging\t")).then_some(())
    });
    running.terminate();
}

#[test]
fn a_ready_shim_needs_no_compiler_but_must_fit_the_library() {
    let (mut project, standin) = set_up("8.2.1", MeanColor::default(), "");
    project.set("CXX", "absent++").run(&INFER, 2).assert_logged(&["no C++ compiler", "tensorrt_shim"]);
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/build-shim");
    assert!(
        Command::new(script).arg(standin.root.join("include")).arg(project.path("shim.so")).status().unwrap().success()
    );
    project.configure_with(
        "backend = 'tensorrt'\nfallback = false\ntensorrt_shim = 'shim.so'",
        "source = 'test://'",
        MeanColor::TABLE,
    );
    assert_works(&project);

    Standin::install(&mut project, "8.5.2");
    project.run(&INFER, 2).assert_logged(&["built for TensorRT 8.2.1, but the library is 8.5.2"]);
    project.set("CXX", "g++").set("TENSORRT_ROOT", &standin.root).configure("tensorrt", MeanColor::TABLE);
    project.run(&INFER, 2).assert_logged(&["these headers are not those of the library"]);
}

#[test]
fn models_that_overlap_get_scratch_of_their_own_and_express_gets_priority() {
    let second = MeanColor::TABLE.replace("models.m", "models.n");
    let (project, standin) = set_up("8.2.1", MeanColor::default(), "");
    for (policy, lane, priorities, blocks) in
        [("paced", "shared", ["0", "0"], 1), ("paced", "express", ["0", "-1"], 2), ("free", "shared", ["0", "0"], 2)]
    {
        let models = format!("{}fps = 30\n{second}fps = 30\nlane = '{lane}'", MeanColor::TABLE);
        project.configure_with(&format!("backend = 'tensorrt'\npolicy = '{policy}'"), "source = 'color.png'", &models);
        let mut running = project.appliance();
        MeanColor::assert_sees(&running.wait_for_results("n", 5)[4], COLOR, 0.01);
        running.terminate();
        let calls = standin.take_clean_calls();
        assert_eq!(Standin::details(&calls, "cuStreamCreateWithPriority")[1..], priorities, "after the frames' own");
        let in_turns = calls.iter().filter(|call| call.name == "enqueue" && call.thread.starts_with("model"));
        assert_eq!(in_turns.map(|call| &call.detail).collect::<std::collections::HashSet<_>>().len(), blocks);
    }
}

#[test]
fn the_shim_is_clean_under_address_sanitizer() {
    let found = std::process::Command::new("g++").arg("-print-file-name=libasan.so").output().unwrap();
    let sanitizer = String::from_utf8(found.stdout).unwrap();
    for version in ["6.0.1", "8.2.1", "11.4.1"] {
        let (mut project, standin) = set_up(version, MeanColor::default(), "slices = 3\nfps = 30");
        project.write_script("sanitizing-g++", "exec g++ -fsanitize=address -g \"$@\"");
        // Leaks are the stand-ins' to report: the libraries that are never unloaded would count here.
        let compiler = project.path("sanitizing-g++");
        project
            .set("CXX", compiler)
            .set("LD_PRELOAD", sanitizer.trim())
            .set("ASAN_OPTIONS", "detect_leaks=0:exitcode=99");
        assert_works(&project);
        project.run(&["run", "tasuki.toml", "--duration", "0.5"], 0);
        project.shell("grep -q __asan_report state/cache-v1/shims/*.so");
        standin.take_clean_calls();
        project.set("STANDIN_FAULT", "oom:1").run(&INFER, 1);
        project.set("STANDIN_FAULT", "foreign-plan").run(&INFER, 0);
    }
}
