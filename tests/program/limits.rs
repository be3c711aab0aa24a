//! Each limit is refused by name, within a cap on memory that taking the input in would pass.

use std::process::Command;

use crate::support::*;

#[test]
fn what_is_too_large_is_refused_under_a_cap_on_memory() {
    let project = Project::new();
    for name in ["huge.toml", "huge.onnx", "huge.log", "huge.txt"] {
        std::fs::File::create(project.path(name)).unwrap().set_len(3 << 30).unwrap();
    }
    // A BMP whose header claims 60,000 × 60,000 pixels.
    let mut picture = std::fs::read({
        project.write_picture("huge.bmp", [0; 3]);
        project.path("huge.bmp")
    })
    .unwrap();
    picture[18..26].copy_from_slice(&[60_000_u32.to_le_bytes(); 2].concat());
    project.write("huge.bmp", picture);
    let many =
        |table: &str, line: &str| (0..5000).map(|index| format!("[{table}.n{index}]\n{line}\n")).collect::<String>();
    let (test, model) = ("source = 'test://'", "[models.m]\nsim_ms = 1\n");
    let cases = [
        ("run huge.toml", test, model.into(), "limit of 1 MiB"),
        ("run tasuki.toml", test, many("models", "sim_ms = 1"), "the limit is 64"),
        ("run tasuki.toml", test, many("cameras", test), "the limit is 32"),
        ("run tasuki.toml", test, format!("{model}{}", many("models.m.zones", "")), "the limit is 64"),
        ("run tasuki.toml", test, format!("{model}labels = 'huge.txt'"), "limit of 1 MiB"),
        ("run tasuki.toml", test, "[models.m]\nfile = 'huge.onnx'".into(), "limit of 2 GiB"),
        ("run tasuki.toml", "source = 'test://'\nwidth = 8193\nheight = 8", model.into(), "from 1 to 8192"),
        ("run tasuki.toml", "source = 'huge.bmp'", model.into(), "limit of 1 to 8192"),
        ("telemetry --parse huge.log", test, model.into(), "limit of 64 KiB"),
    ];
    for (arguments, camera, rest, limit) in cases {
        project.configure_with("backend = 'cpu'\nthreads = 1", camera, &rest);
        let mut capped = Command::new("prlimit");
        let output = capped
            .arg("--data=100000000")
            .arg(binary())
            .args(arguments.split(' '))
            .current_dir(project.path(""))
            .output()
            .unwrap();
        let log = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(2) && log.contains(limit), "{limit}: {log}");
    }
}
