//! Downloads, from a hub of our own on loopback.

use std::io;
use std::sync::{Arc, Mutex};

use sha2::{Digest, Sha256};

use crate::support::mocks::{Link, answer, read_head};
use crate::support::*;

const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";
const LATER_COMMIT: &str = "89abcdef0123456789abcdef0123456789abcdef";

/// Answers as huggingface.co does: with a redirection that carries the commit and the checksum.
/// Files in the project's folder set its faults:
///
/// - `stall`: a download from the start stops short of its end;
/// - `busy`: the next request gets status 429;
/// - `no-ranges`: a download always starts at the start;
/// - `moved-on`: the branch has a later commit.
struct MockHub {
    file: Vec<u8>,
    checksum: String,
    faults: std::path::PathBuf,
    requests: Arc<Mutex<Vec<String>>>,
}

impl MockHub {
    fn has(&self, fault: &str) -> bool {
        self.faults.join(fault).exists()
    }

    fn talk(&self, link: &mut dyn Link) -> io::Result<()> {
        let head = read_head(link)?;
        self.requests.lock().unwrap().push(head.clone());
        let path = head.split(' ').nth(1).unwrap();
        let status = if std::fs::remove_file(self.faults.join("busy")).is_ok() {
            "429 Too Many Requests\r\nRetry-After: 0".into()
        } else if path == "/store" {
            return self.send_file(&head, link);
        } else if path.contains("/absent") {
            "404 Not Found".into()
        } else if path.starts_with("/old/") {
            format!("307 Temporary Redirect\r\nlocation: {}", path.replace("/old/", "/acme/"))
        } else {
            let commit = if self.has("moved-on") { LATER_COMMIT } else { COMMIT };
            format!("302 Found\r\nlocation: /store\r\nx-repo-commit: {commit}\r\nx-linked-etag: \"{}\"", self.checksum)
        };
        answer(link, &status, "text/plain", b"")
    }

    fn send_file(&self, head: &str, link: &mut dyn Link) -> io::Result<()> {
        let length = self.file.len();
        let range = head.lines().find_map(|line| line.strip_prefix("range: bytes=")?.strip_suffix('-')?.parse().ok());
        if let Some(from) = range.filter(|_: &usize| !self.has("no-ranges")) {
            let status = format!("206 Partial Content\r\nContent-Range: bytes {from}-{}/{length}", length - 1);
            return answer(link, &status, "application/octet-stream", &self.file[from..]);
        }
        if !self.has("stall") {
            return answer(link, "200 OK", "application/octet-stream", &self.file);
        }
        write!(link, "HTTP/1.1 200 OK\r\nContent-Length: {length}\r\n\r\n")?;
        link.write_all(&self.file[..length - 100])?;
        io::copy(link, &mut io::sink()).map(drop)
    }
}

/// Returns the heads of the requests that it gets.
fn serve(project: &mut Project, file: Vec<u8>, claimed: &[u8]) -> Arc<Mutex<Vec<String>>> {
    let checksum = format!("{:x}", Sha256::digest(claimed));
    let hub = MockHub { file, checksum, faults: project.path(""), requests: Arc::default() };
    let (requests, home) = (hub.requests.clone(), project.path("hub"));
    let endpoint = format!("http://127.0.0.1:{}", mocks::serve(None, move |link| hub.talk(link)));
    project.set("HF_ENDPOINT", endpoint).set("HF_HOME", &home).set("HF_HUB_CACHE", home.join("hub"));
    project.set("HF_HUB_OFFLINE", "0");
    requests
}

fn with_hub() -> (Project, Arc<Mutex<Vec<String>>>) {
    let (mut project, onnx) = (Project::new(), MeanColor::default().onnx());
    let requests = serve(&mut project, onnx.clone(), &onnx);
    (project, requests)
}

fn has_resumed(requests: &Mutex<Vec<String>>) -> bool {
    let range = format!("range: bytes={}-", MeanColor::default().onnx().len() - 100);
    requests.lock().unwrap().iter().any(|head| head.starts_with("GET /store") && head.contains(&range))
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
    for fault in ["none", "no-ranges", "damage"] {
        let (project, requests) = with_hub();
        project.write_picture("color.png", [9, 8, 7]);
        project.configure("cpu", &MeanColor::TABLE.replace("mean.onnx", "hf://acme/nets/mean.onnx"));
        let stall = project.write("stall", "");
        let downloading = project.start(&["build", "tasuki.toml"]);
        let partial = project.path(&format!("hub/hub/models--acme--nets/snapshots/{COMMIT}/mean.onnx.partial"));
        let length = MeanColor::default().onnx().len() - 100;
        wait_for("the download", || std::fs::read(&partial).ok().filter(|part| part.len() == length));
        drop(downloading);
        std::fs::remove_file(stall).unwrap();
        match fault {
            "damage" => std::fs::write(&partial, vec![0; length]).unwrap(),
            _ => drop(project.write(fault, "")),
        }
        assert!(project.run(&["check", "tasuki.toml"], 0).output().contains("will be downloaded"));
        MeanColor::assert_sees(&project.infer("color.png"), [9, 8, 7], 0.01);
        assert!(has_resumed(&requests), "{fault}");
    }
}

#[test]
fn a_download_waits_out_a_429_and_goes_on_after_a_stall() {
    let (mut project, requests) = with_hub();
    project.write("busy", "");
    project.write("stall", "");
    let got = project.set("HF_HUB_DOWNLOAD_TIMEOUT", "2").run(&["models", "get", "hf://acme/nets/mean.onnx"], 0);
    got.assert_logged(&["429 Too Many Requests. It is tried again in 0 s", "the transfer broke off"]);
    assert!(has_resumed(&requests));
}

#[test]
fn a_renamed_repository_keeps_its_commit_and_its_checksum() {
    let (project, _) = with_hub();
    project.run(&["models", "get", "hf://old/nets/mean.onnx"], 0);
    assert!(project.path(&format!("hub/hub/models--old--nets/snapshots/{COMMIT}/mean.onnx")).exists());
    let mut project = Project::new();
    serve(&mut project, MeanColor::default().onnx(), b"something else");
    project.run(&["models", "get", "hf://old/nets/mean.onnx"], 1).assert_logged(&["its SHA-256 is"]);
}

#[test]
fn a_second_file_from_a_later_commit_does_not_hide_the_first() {
    let (mut project, _) = with_hub();
    project.run(&["models", "get", "hf://acme/nets/first.onnx"], 0);
    project.write("moved-on", "");
    project.run(&["models", "get", "hf://acme/nets/second.onnx"], 0);
    project.set("HF_HUB_OFFLINE", "1");
    // The hub's Python client moves the branch.
    for branch in [COMMIT, LATER_COMMIT] {
        project.write("hub/hub/models--acme--nets/refs/main", branch);
        for file in ["first", "second"] {
            project.run(&["models", "get", &format!("hf://acme/nets/{file}.onnx")], 0);
        }
    }
}

const REPOSITORY: &str = "hub/hub/models--acme--nets";

/// Does what the hub's Python client does when the branch has moved on, here to a model with other outputs.
fn move_the_branch(project: &Project) {
    project.write(&format!("{REPOSITORY}/snapshots/{LATER_COMMIT}/mean.onnx"), detector(&[[0.0; 6]], [[0.0; 6]; 3]));
    project.write(&format!("{REPOSITORY}/refs/main"), LATER_COMMIT);
    project.write("moved-on", "");
}

fn use_the_hubs_model(project: &Project) {
    project.write_picture("color.png", [9, 8, 7]);
    project.configure("cpu", &MeanColor::TABLE.replace("mean.onnx", "hf://acme/nets/mean.onnx"));
}

fn first_output(project: &Project) -> serde_json::Value {
    project.infer("color.png")["outputs"][0]["name"].take()
}

#[test]
fn a_model_stays_at_its_commit_whatever_becomes_of_the_cache_until_it_is_updated() {
    let (project, requests) = with_hub();
    use_the_hubs_model(&project);
    assert_eq!(first_output(&project), "mean");
    move_the_branch(&project);
    assert_eq!(first_output(&project), "mean");

    std::fs::remove_dir_all(project.path(REPOSITORY)).unwrap();
    move_the_branch(&project);
    requests.lock().unwrap().clear();
    assert_eq!(first_output(&project), "mean");
    assert!(requests.lock().unwrap()[1].starts_with(&format!("GET /acme/nets/resolve/{COMMIT}/")));

    let update = || project.run(&["models", "update", "tasuki.toml"], 0).output();
    assert!(update().contains(&format!("from {COMMIT} to {LATER_COMMIT}")));
    assert_eq!(first_output(&project), "boxes");
    assert!(update().contains("the latest"));
}

#[test]
fn a_model_that_an_earlier_release_or_another_program_has_cached_is_held_from_its_first_use() {
    for is_from_82bdb43 in [true, false] {
        let (mut project, _) = with_hub();
        use_the_hubs_model(project.set("HF_HUB_OFFLINE", "1"));
        project.write(&format!("{REPOSITORY}/snapshots/{COMMIT}/mean.onnx"), MeanColor::default().onnx());
        project.write(&format!("{REPOSITORY}/refs/main"), COMMIT);
        if is_from_82bdb43 {
            project.write(&format!("{REPOSITORY}/.tasuki-v1/main/mean.onnx"), COMMIT);
        } else {
            assert_eq!(first_output(&project), "mean");
        }
        move_the_branch(&project);
        assert_eq!(first_output(&project), "mean");
        project.shell(&format!("rm -r {REPOSITORY}/refs {REPOSITORY}/.tasuki-v1"));
        assert_eq!(first_output(&project), "mean");
    }
}

#[test]
fn an_offline_appliance_moves_on_to_a_newer_copy_of_the_cache_and_each_advice_works() {
    let (mut project, requests) = with_hub();
    use_the_hubs_model(project.set("HF_HUB_OFFLINE", "1"));
    let infer = ["infer", "tasuki.toml", "m", "color.png"];
    let update = ["models", "update", "tasuki.toml"];
    project.run(&update, 2).assert_logged(&[REPOSITORY, "copy that folder"]);
    let advice = project.run(&infer, 2).log();
    project.write(advice.split_once("copy the file to ").unwrap().1.trim(), MeanColor::default().onnx());
    assert_eq!(first_output(&project), "mean");

    project.shell(&format!("rm -r {REPOSITORY}/snapshots"));
    move_the_branch(&project);
    project.run(&infer, 2);
    assert!(project.run(&update, 0).output().contains(&format!("to {LATER_COMMIT}")));
    assert_eq!(first_output(&project), "boxes");

    let pin = project.write("state/hub-pins-v1/acme/nets/main/mean.onnx", "damaged");
    project.run(&["check", "tasuki.toml"], 2).assert_logged(&["Remove it, and run `tasuki models update`"]);
    std::fs::remove_file(pin).unwrap();
    project.write(&format!("{REPOSITORY}/.tasuki-v1/main/mean.onnx"), COMMIT);
    project.run(&infer, 2).assert_logged(&["`tasuki models update` moves it on"]);
    project.run(&update, 0);
    assert_eq!(first_output(&project), "boxes");
    assert!(requests.lock().unwrap().is_empty());
}

#[test]
fn an_offline_update_does_not_undo_an_online_one() {
    let (mut project, _) = with_hub();
    let address = "hf://acme/nets/mean.onnx";
    project.run(&["models", "get", address], 0);
    project.write("moved-on", "");
    project.run(&["models", "update", address], 0);
    let output = project.set("HF_HUB_OFFLINE", "1").run(&["models", "update", address], 0).output();
    assert!(output.contains(&format!("is at {LATER_COMMIT}")), "{output}");
}

#[test]
fn a_user_who_may_not_read_the_state_folder_can_try_a_cached_model() {
    let (project, _) = with_hub();
    use_the_hubs_model(&project);
    assert_eq!(first_output(&project), "mean");
    move_the_branch(&project);
    project.shell("chmod 0 state");
    let output_of = |arguments: &[&str]| {
        // In a user namespace of its own, not even root may read that folder.
        let mut command = std::process::Command::new("unshare");
        command.arg("--user").arg(binary());
        let mut running = project.spawn(command, arguments);
        running.wait(0);
        assert_eq!(running.log().matches("may not read").count(), 1, "{}", running.log());
        running.output()
    };
    assert!(output_of(&["infer", "tasuki.toml", "m", "color.png"]).contains("\"mean\""));
    assert!(output_of(&["check", "tasuki.toml"]).contains("is fine"));
    project.shell("chmod 700 state");
}
