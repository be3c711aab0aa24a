//! Downloads, from a hub of our own on loopback.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use sha2::{Digest, Sha256};

use crate::support::*;

const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";

/// Answers as huggingface.co does: a redirection that carries the commit and the checksum.
/// While the file `stall` exists, a download stops short of its end. Returns the heads of the requests that it gets.
fn serve(project: &mut Project, file: Vec<u8>, claimed: &[u8]) -> Arc<Mutex<Vec<String>>> {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let home = project.path("hub");
    project
        .set("HF_ENDPOINT", format!("http://{}", listener.local_addr().unwrap()))
        .set("HF_HOME", &home)
        .set("HF_HUB_CACHE", home.join("hub"));
    let redirection = format!(
        "302 Found\r\nlocation: /store\r\nx-repo-commit: {COMMIT}\r\nx-linked-etag: \"{:x}\"",
        Sha256::digest(claimed)
    );
    let requests = Arc::new(Mutex::new(Vec::new()));
    let seen = requests.clone();
    let (stall, mut stalled) = (project.path("stall"), Vec::new());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().map(Result::unwrap) {
            let head = BufReader::new(&stream)
                .lines()
                .map(Result::unwrap)
                .take_while(|line| !line.is_empty())
                .collect::<Vec<_>>()
                .join("\n");
            let (status, body) = match () {
                () if head.starts_with("GET /store") => ("200 OK", &file[..]),
                () if head.contains("/absent") => ("404 Not Found", &[][..]),
                () => (&*redirection, &[][..]),
            };
            seen.lock().unwrap().push(head);
            let head = format!("HTTP/1.1 {status}\r\ncontent-length: {}\r\nconnection: close\r\n\r\n", body.len());
            let answer = [head.as_bytes(), body].concat();
            let cut = if !body.is_empty() && stall.exists() { answer.len() - 100 } else { answer.len() };
            stream.write_all(&answer[..cut]).unwrap();
            stalled.extend((cut < answer.len()).then_some(stream));
        }
    });
    requests
}

#[test]
fn a_file_is_downloaded_once_with_the_token_and_then_works_offline() {
    let (mut project, onnx) = (Project::new(), MeanColor::default().onnx());
    let requests = serve(&mut project, onnx.clone(), &onnx);
    project.write_picture("color.png", [9, 8, 7]);
    project.configure("cpu", &MeanColor::TABLE.replace("mean.onnx", "hf://acme/nets/onnx/mean color.onnx"));
    assert!(project.run(&["check", "tasuki.toml"], 0).output().contains("will be downloaded"));
    project.set("HF_HUB_OFFLINE", "1").run(&["build", "tasuki.toml"], 2).assert_logged(&["HF_HUB_OFFLINE"]);
    assert!(requests.lock().unwrap().is_empty());

    let build = project.set("HF_HUB_OFFLINE", "0").set("HF_TOKEN", "hf_secret").run(&["build", "tasuki.toml"], 0);
    assert!(!build.log().contains("hf_secret"));
    MeanColor::assert_sees(&project.set("HF_HUB_OFFLINE", "1").infer("color.png"), [9, 8, 7], 0.01);
    let requests = requests.lock().unwrap();
    assert!(requests.len() == 3 && requests[1].contains("Bearer hf_secret"), "{requests:?}");
    assert!(
        requests[1].starts_with(&format!("GET /acme/nets/resolve/{COMMIT}/onnx/mean%20color.onnx")),
        "{requests:?}"
    );
}

#[test]
fn a_wrong_checksum_or_name_is_refused_and_nothing_is_kept() {
    let mut project = Project::new();
    serve(&mut project, b"tampered".to_vec(), b"tampered");
    project.set("HF_HUB_OFFLINE", "0");
    // The hub's own checksum agrees with the file, but the catalogue's does not.
    project.run(&["models", "get", "resnet18"], 1).assert_logged(&["its SHA-256 is"]);
    assert!(!project.run(&["models", "list"], 0).output().contains("yes"));
    project.run(&["models", "get", "hf://acme/nets/absent.onnx"], 2).assert_logged(&["no such file"]);
    project.run(&["models", "get", "resnet"], 2).assert_logged(&["The nearest is \"resnet18\""]);
}

#[test]
fn a_download_that_is_killed_half_way_leaves_nothing_that_counts() {
    let (mut project, onnx) = (Project::new(), MeanColor::default().onnx());
    let requests = serve(&mut project, onnx.clone(), &onnx);
    project.write_picture("color.png", [9, 8, 7]);
    project.configure("cpu", &MeanColor::TABLE.replace("mean.onnx", "hf://acme/nets/mean.onnx"));
    let stall = project.write("stall", "");
    let downloading = project.start(&["build", "tasuki.toml"]);
    wait_for("the download", || {
        requests.lock().unwrap().iter().any(|head| head.starts_with("GET /store")).then_some(())
    });
    project.shell(
        "for _ in $(seq 1200); do find . -name '*.partial' -size +0 | grep -q . && exit; sleep 0.1; done; exit 1",
    );
    drop(downloading);
    std::fs::remove_file(stall).unwrap();
    assert!(project.run(&["check", "tasuki.toml"], 0).output().contains("will be downloaded"));
    MeanColor::assert_sees(&project.infer("color.png"), [9, 8, 7], 0.01);
}
