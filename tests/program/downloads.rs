//! `file = "https://…"` with `sha256`, from servers of our own on loopback.

use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use rustix::process::Signal;
use sha2::{Digest, Sha256};

use crate::support::mocks::{Link, Tls, answer, read_head};
use crate::support::*;

fn sha256(bytes: &[u8]) -> String {
    format!("{:x}", Sha256::digest(bytes))
}

/// Answers as GitHub's releases do: with a redirection to a signed address on another server, the store. That has
/// the project's file `published`. While there is a file `cut`, a download from the start breaks off half way.
struct Releases {
    port: u16,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Releases {
    fn start(project: &Project, tls: Tls) -> Self {
        let requests = Arc::<Mutex<Vec<String>>>::default();
        let (folder, heads) = (project.path(""), requests.clone());
        let store = mocks::serve(None, move |link| {
            let head = read_head(link)?;
            heads.lock().unwrap().push(head.clone());
            Self::send_file(&folder, &head, link)
        });
        let heads = requests.clone();
        let port = mocks::serve(tls, move |link| {
            heads.lock().unwrap().push(read_head(link)?);
            let status = format!("302 Found\r\nLocation: http://127.0.0.1:{store}/store?signature=hunter2");
            answer(link, &status, "text/plain", b"")
        });
        Self { port, requests }
    }

    fn send_file(folder: &std::path::Path, head: &str, link: &mut dyn Link) -> io::Result<()> {
        let Ok(file) = std::fs::read(folder.join("published")) else {
            return answer(link, "404 Not Found", "text/plain", b"");
        };
        let length = file.len();
        let range = head.lines().find_map(|line| line.strip_prefix("range: bytes=")?.strip_suffix('-')?.parse().ok());
        if let Some(from) = range {
            let status = format!("206 Partial Content\r\nContent-Range: bytes {from}-{}/{length}", length - 1);
            return answer(link, &status, "application/octet-stream", &file[from..length]);
        }
        write!(link, "HTTP/1.0 200 OK\r\nContent-Length: {length}\r\n\r\n")?;
        link.write_all(if folder.join("cut").exists() { &file[..length / 2] } else { &file })
    }

    fn address(&self, scheme: &str) -> String {
        format!("{scheme}://me:hunter2@127.0.0.1:{}/hunter2/mean.onnx?key=hunter2", self.port)
    }

    fn take_requests(&self) -> Vec<String> {
        std::mem::take(&mut self.requests.lock().unwrap())
    }
}

fn configure(project: &Project, file: &str, sha256: &str) {
    project.write_picture("color.png", [9, 8, 7]);
    project.configure("cpu", &format!("{}fps = 20\nsha256 = '{sha256}'", MeanColor::TABLE.replace("mean.onnx", file)));
}

/// Publishes the model, configures it, and returns where its download will be kept.
fn publish(project: &Project, address: &str, onnx: &[u8]) -> PathBuf {
    project.write("published", onnx);
    configure(project, address, &sha256(onnx));
    project.path(&format!("state/downloads-v1/{}.onnx", sha256(onnx)))
}

#[track_caller]
fn assert_build_ends(project: &Project, status: i32, phrases: &[&str]) {
    let build = project.run(&["-v", "build", "tasuki.toml"], status);
    build.assert_logged(phrases);
    assert!(!build.log().contains("hunter2") && !build.output().contains("hunter2"), "{}", build.log());
}

#[test]
fn a_file_comes_once_over_tls_and_a_redirection_and_again_only_if_its_copy_is_damaged() {
    let (mut project, onnx) = (Project::new(), MeanColor::default().onnx());
    let server = Releases::start(&project, mocks::self_signed(&project));
    let kept = publish(&project, &server.address("https"), &onnx);
    let check = project.run(&["check", "tasuki.toml"], 0).output();
    assert!(check.contains("/mean.onnx, which will be downloaded") && !check.contains("hunter2"), "{check}");
    assert_build_ends(&project, 1, &["certificate", &format!("copy the file to {}", kept.display())]);
    assert!(server.take_requests().is_empty());

    let authority = project.path("camera.pem");
    project.set("SSL_CERT_FILE", authority).set("HF_TOKEN", "hf_secret");
    // The service's sandbox lets it write to little but its state folder.
    project.set("HOME", "/proc/absent").set("TMPDIR", "/proc/absent");
    project.set("HF_ENDPOINT", format!("https://127.0.0.1:{}", server.port));
    assert_build_ends(&project, 0, &["downloading https://127.0.0.1"]);
    let requests = server.take_requests();
    assert!(requests.len() == 2 && !requests.concat().contains("hf_secret"), "{requests:?}");
    assert!(requests[0].contains("Basic bWU6aHVudGVyMg==") && !requests[1].contains("Basic"), "{requests:?}");

    MeanColor::assert_sees(&project.infer("color.png"), [9, 8, 7], 0.01);
    assert!(server.take_requests().is_empty());
    std::fs::write(&kept, &onnx[1..]).unwrap();
    assert_build_ends(&project, 0, &["is damaged, and will be downloaded again"]);
    assert_eq!(std::fs::read(kept).unwrap(), onnx);
}

#[test]
fn a_download_that_breaks_off_goes_on_from_where_it_was() {
    let (project, onnx) = (Project::new(), MeanColor::default().onnx());
    let server = Releases::start(&project, None);
    publish(&project, &server.address("http"), &onnx);
    project.write("cut", "");
    assert_build_ends(&project, 0, &["the transfer broke off"]);
    assert!(server.take_requests().pop().unwrap().contains(&format!("range: bytes={}-", onnx.len() / 2)));
}

#[test]
fn a_missing_or_wrong_checksum_a_missing_file_and_one_that_is_too_large_are_refused() {
    let (project, onnx) = (Project::new(), MeanColor::default().onnx());
    let address = Releases::start(&project, None).address("http");
    project.configure("cpu", &MeanColor::TABLE.replace("mean.onnx", &address));
    assert_build_ends(&project, 2, &["tasuki.toml:", "needs a `sha256`"]);
    configure(&project, &address, "abc");
    assert_build_ends(&project, 2, &["64 hexadecimal digits"]);

    let kept = publish(&project, &address, &onnx);
    project.write("published", "<html>");
    assert_build_ends(&project, 2, &[&format!("its SHA-256 is {}, not {}", sha256(b"<html>"), sha256(&onnx))]);
    assert!(!kept.exists());
    std::fs::remove_file(project.path("published")).unwrap();
    assert_build_ends(&project, 2, &["404 Not Found"]);

    let port = mocks::serve(None, |link| {
        read_head(link)?;
        write!(link, "HTTP/1.0 200 OK\r\nContent-Length: {}\r\n\r\n", 3_u64 << 30)
    });
    configure(&project, &format!("http://127.0.0.1:{port}/hunter2"), &sha256(&onnx));
    assert_build_ends(&project, 2, &["limit of 2 GiB"]);
    std::fs::write(kept, onnx).unwrap();
    MeanColor::assert_sees(&project.infer("color.png"), [9, 8, 7], 0.01);
}

#[test]
fn a_download_goes_through_the_proxy_that_the_environment_names() {
    let (mut project, onnx) = (Project::new(), MeanColor::default().onnx());
    let address = format!("127.0.0.1:{}", free_port());
    publish(&project, &format!("http://{address}/mean.onnx"), &onnx);
    let proxy = mocks::serve(None, move |link| {
        assert!(read_head(link)?.starts_with(&format!("CONNECT {address} ")));
        link.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
        read_head(link)?;
        answer(link, "200 OK", "application/octet-stream", &onnx)
    });
    project.set("ALL_PROXY", format!("http://127.0.0.1:{proxy}")).set("NO_PROXY", "").set("no_proxy", "");
    MeanColor::assert_sees(&project.infer("color.png"), [9, 8, 7], 0.01);
}

#[test]
fn a_reload_takes_the_file_of_a_new_checksum_and_keeps_the_old_one_if_that_is_wrong() {
    let project = Project::new();
    let address = Releases::start(&project, None).address("http");
    publish(&project, &address, &MeanColor::default().onnx());
    let mut running = project.appliance();
    running.wait_for_results("m", 1);
    let later = detector(&[[0.0; 6]], [[0.0; 6]; 3]);
    configure(&project, &address, &sha256(&later));
    running.signal(Signal::HUP);
    running.wait_for_messages("event", "reload_failed", 1);

    publish(&project, &address, &later);
    running.signal(Signal::HUP);
    wait_for("the new model", || running.results("m").pop().filter(|last| last["outputs"][0]["name"] == "boxes"));
    assert!(!running.log().contains("hunter2") && !running.output().contains("hunter2"));
}

#[test]
fn the_checksum_of_a_local_file_and_of_the_hubs_is_checked_too() {
    let (mut project, onnx) = (Project::new(), MeanColor::default().onnx());
    let cache = project.path("hub");
    project.set("HF_HUB_CACHE", cache).set("HF_HUB_OFFLINE", "1");
    project.write("mean.onnx", &onnx);
    project.write("hub/models--acme--nets/snapshots/main/mean.onnx", &onnx);
    for file in ["mean.onnx", "hf://acme/nets/mean.onnx"] {
        configure(&project, file, &sha256(b"another"));
        assert_build_ends(&project, 2, &[&format!("its SHA-256 is {}, not {}", sha256(&onnx), sha256(b"another"))]);
        configure(&project, file, &sha256(&onnx).to_uppercase());
        MeanColor::assert_sees(&project.infer("color.png"), [9, 8, 7], 0.01);
    }
}

#[test]
fn offline_the_catalogue_says_where_a_yolox_is_and_where_to_put_it() {
    let mut project = Project::new();
    let list = project.set("HF_HUB_OFFLINE", "1").run(&["models", "list"], 0).output();
    assert!(["yolox-nano ", "yolox-tiny ", "yolox-s "].iter().all(|name| list.contains(name)), "{list}");
    let get = project.run(&["models", "get", "yolox-nano"], 2);
    get.assert_logged(&["/Megvii-BaseDetection/YOLOX/releases/download/0.1.1rc0/yolox_nano.onnx"]);
    let log = get.log();
    let path = log.split_once("copy the file to ").unwrap().1.trim();
    assert!(path.ends_with("/c789161ed43c8269fcd4e67c67eeeb4e80c622da2eb296a20bc6007bd18a0b7d.onnx"), "{path}");
    std::fs::write(path, MeanColor::default().onnx()).unwrap();
    project.run(&["models", "get", "yolox-nano"], 2).assert_logged(&["is damaged"]);
}

#[test_with::env(TASUKI_TEST_DATA)]
#[test]
fn a_downloaded_yolox_finds_what_the_reference_does() {
    let (project, data) = (Project::new(), test_data());
    let onnx = std::fs::read(data.join("models/yolox_nano.onnx")).unwrap();
    project.write("published", &onnx);
    let address = Releases::start(&project, None).address("http");
    project
        .configure("cpu", &format!("[models.m]\nfile = '{address}'\nsha256 = '{}'\ndecoder = 'yolox'", sha256(&onnx)));
    let result = project.infer(data.join("images/vtest_200.png"));
    assert_matches_reference(&data, "yolox_nano", "vtest_200", &result);
    assert_eq!(result["detections"][0]["label"], "person");
}
