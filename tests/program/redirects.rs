//! A password or a token goes only to the scheme, the host and the port that it was given for.

use std::io;
use std::sync::Arc;

use image::ImageFormat::Jpeg;
use parking_lot::Mutex;

use crate::sources::{BLUE, watching};
use crate::support::mocks::*;
use crate::support::*;

const BASIC: &str = "Basic realm=\"camera\"";
const DIGEST: &str = "Digest realm=\"camera\", nonce=\"1\"";

/// It notes the head of each request. `respond` gets that head, and returns the status with any further headers.
#[derive(Clone)]
struct Server {
    port: u16,
    heads: Arc<Mutex<Vec<String>>>,
}

impl Server {
    /// With the status 200 it sends the project's file of that name.
    fn http(project: &Project, tls: Tls, respond: impl Fn(&str) -> String + Send + Sync + 'static) -> Self {
        let folder = project.path("");
        Self::start(tls, move |link, head| {
            let file = std::fs::read(folder.join(&path_in_head(head)[1..])).unwrap_or_default();
            let status = respond(head);
            let has_body = status.starts_with("200") && !head.starts_with("HEAD");
            answer(link, &status, "application/octet-stream", if has_body { &file } else { b"" })?;
            Err(io::ErrorKind::ConnectionAborted.into())
        })
    }

    fn rtsp(respond: impl Fn(&str) -> String + Send + Sync + 'static) -> Self {
        Self::start(None, move |link, head| {
            let number = head.lines().find(|line| line.starts_with("CSeq")).unwrap_or_default();
            link.write_all(format!("RTSP/1.0 {}\r\n{number}\r\n\r\n", respond(head)).as_bytes())
        })
    }

    fn start(tls: Tls, reply: impl Fn(&mut dyn Link, &str) -> io::Result<()> + Send + Sync + 'static) -> Self {
        let heads = Arc::<Mutex<Vec<String>>>::default();
        let noted = heads.clone();
        let port = serve(tls, move |link| {
            loop {
                let head = read_head(link)?;
                noted.lock().push(head.clone());
                reply(link, &head)?;
            }
        });
        Self { port, heads }
    }

    #[track_caller]
    fn assert_was_asked_with_no_secret(&self) {
        let heads = self.heads.lock().concat();
        assert!(!heads.is_empty() && !has_login(&heads) && !heads.contains("secret"), "{heads}");
    }
}

fn path_in_head(head: &str) -> &str {
    head.split(' ').nth(1).unwrap()
}

fn has_login(head: &str) -> bool {
    head.to_lowercase().contains("authorization:")
}

fn challenge(kind: &str) -> String {
    format!("401 Unauthorized\r\nWWW-Authenticate: {kind}")
}

fn redirection(location: &str) -> String {
    format!("302 Found\r\nLocation: {location}")
}

fn watch(project: &Project, url: &str, more: &str) -> Running {
    project.configure_with("backend = 'sim'", &format!("source = '{url}'\n{more}"), "[models.m]\nsim_ms = 1");
    project.appliance()
}

#[track_caller]
fn assert_is_lost_to_a_login_at(mut running: Running, origin: &str) {
    let reason = running.wait_for_messages("event", "camera_lost", 1)[0]["reason"].to_string();
    assert!(reason.contains(&format!("redirects to {origin}, which asks for a login")), "{reason}");
    assert!(reason.contains("`source`") && !reason.contains("secret"), "{reason}");
}

#[track_caller]
fn assert_plays(mut running: Running) {
    wait_for("results", || {
        assert!(!running.output().contains("camera_lost"), "{}", running.log());
        running.results("m").get(2).map(drop)
    });
    running.terminate();
}

#[test]
fn an_http_camera_that_redirects_to_another_port_host_or_scheme_gives_no_password_away() {
    let project = Project::new();
    let tls = self_signed(&project);
    for (kind, host, scheme) in
        [(BASIC, "127.0.0.1", "http"), (DIGEST, "localhost", "http"), (BASIC, "127.0.0.1", "https")]
    {
        let other = Server::http(&project, None, move |_| challenge(kind));
        let origin = format!("http://{host}:{}", other.port);
        let location = redirection(&format!("{origin}/video"));
        let tls = if scheme == "https" { tls.clone() } else { None };
        let camera =
            Server::http(&project, tls, move |head| if has_login(head) { location.clone() } else { challenge(kind) });
        let more = if scheme == "https" { "verify_tls = false" } else { "" };
        let url = format!("{scheme}://admin:secret@127.0.0.1:{}/video", camera.port);
        assert_is_lost_to_a_login_at(watch(&project, &url, more), &origin);
        other.assert_was_asked_with_no_secret();
    }
}

#[test]
fn redirections_within_the_camera_keep_the_login_and_those_that_need_none_are_followed() {
    let project = Project::new();
    project.write("picture", picture(BLUE, Jpeg));
    let other = Server::http(&project, None, |_| "200 OK".into());
    let camera = Server::http(&project, None, move |head| {
        let host = head.lines().find_map(|line| line.strip_prefix("Host: ")).unwrap();
        match path_in_head(head) {
            "/absolute" => redirection(&format!("http://{host}/picture")),
            _ if !has_login(head) => challenge(DIGEST),
            "/relative" => redirection("absolute"),
            "/away" => redirection(&format!("//127.0.0.1:{}/picture", other.port)),
            "/circle" => redirection("/circle"),
            _ => "200 OK".into(),
        }
    });
    let url = |path: &str| format!("http://admin:secret@127.0.0.1:{}/{path}", camera.port);
    for path in ["absolute", "relative", "away"] {
        assert_plays(watch(&project, &url(path), ""));
    }
    other.assert_was_asked_with_no_secret();
    watch(&project, &url("circle"), "").wait_for_log("redirects in a circle");
}

#[test]
fn cookies_follow_a_redirection_within_their_host_and_path() {
    let project = Project::new();
    project.write("picture", picture(BLUE, Jpeg));
    let with_cookies = |head: &str| {
        let has_all = ["challenged=1", "session=2", "user=3"].iter().all(|cookie| head.contains(cookie));
        if has_all && !head.contains("narrow") { "200 OK".to_string() } else { "403 Forbidden".into() }
    };
    let other_port = Server::http(&project, None, with_cookies).port;
    let other_host = Server::http(&project, None, |_| "200 OK".into());
    let camera = Server::http(&project, None, move |head| {
        let location = match path_in_head(head) {
            _ if !has_login(head) => return format!("{}\r\nSet-Cookie: challenged=1", challenge(BASIC)),
            "/own" => "/picture".into(),
            "/port" => format!("http://127.0.0.1:{other_port}/picture"),
            "/host" => format!("http://localhost:{}/picture", other_host.port),
            _ => return with_cookies(head),
        };
        let cookies = "Set-Cookie: session=2\r\nSet-Cookie: user=3; HttpOnly\r\nSet-Cookie: narrow=4; Path=/elsewhere";
        format!("{}\r\n{cookies}", redirection(&location))
    });
    for path in ["own", "port", "host"] {
        assert_plays(watch(&project, &format!("http://admin:secret@127.0.0.1:{}/{path}", camera.port), ""));
    }
    let heads = other_host.heads.lock().concat();
    assert!(!heads.is_empty() && !heads.contains("Cookie"), "{heads}");
}

#[test]
fn playlists_and_segments_on_another_port_get_no_password() {
    let project = watching("");
    project.shell(
        "ffmpeg -v error -f lavfi -i color=s=64x48:r=10:d=4 -c:v libx264 -preset ultrafast -g 10 -pix_fmt yuv420p \
         -hls_time 1 -hls_flags omit_endlist live.m3u8",
    );
    let closed = project.path("closed");
    let other = Server::http(&project, None, move |_| if closed.exists() { challenge(BASIC) } else { "200 OK".into() });
    let camera = Server::http(&project, None, move |head| match path_in_head(head) {
        _ if !has_login(head) => challenge(BASIC),
        path if path.ends_with(".ts") || path == "/moved.m3u8" => {
            redirection(&format!("http://127.0.0.1:{}{path}", other.port))
        }
        _ => "200 OK".into(),
    });
    let variant = format!("#EXT-X-STREAM-INF:BANDWIDTH=1000\nhttp://127.0.0.1:{}/live.m3u8", other.port);
    project.write("master.m3u8", format!("#EXTM3U\n{variant}\n"));
    project.write("indirect.m3u8", "#EXTM3U\n#EXT-X-STREAM-INF:BANDWIDTH=1000\nmoved.m3u8\n");
    let play = |playlist: &str| {
        other.heads.lock().clear();
        watch(&project, &format!("http://admin:secret@127.0.0.1:{}/{playlist}", camera.port), "")
    };
    for playlist in ["live.m3u8", "master.m3u8"] {
        assert_plays(play(playlist));
        other.assert_was_asked_with_no_secret();
    }
    project.write("closed", "");
    let running = play("live.m3u8");
    // A password would be in the request that follows the challenge.
    wait_for("a second request for a segment", || (other.heads.lock().len() >= 2).then_some(()));
    drop(running);
    other.assert_was_asked_with_no_secret();
    for playlist in ["master.m3u8", "indirect.m3u8"] {
        let reason = play(playlist).wait_for_messages("event", "camera_lost", 1)[0]["reason"].to_string();
        other.assert_was_asked_with_no_secret();
        assert!(reason.contains("asks for a login") && !reason.contains("secret"), "{playlist}: {reason}");
    }
}

fn redirect_an_rtsp_camera(gstreamer: Gstreamer) {
    const OPTIONS: &str = "200 OK\r\nPublic: DESCRIBE, SETUP, PLAY";
    let mut project = Project::new();
    gstreamer.use_in(&mut project);
    for kind in [BASIC, DIGEST] {
        let other = Server::rtsp(move |_| challenge(kind));
        let origin = format!("rtsp://127.0.0.1:{}", other.port);
        let location = redirection(&format!("{origin}/video"));
        let camera = Server::rtsp(move |head| {
            let url = path_in_head(head);
            match url.strip_suffix("/first") {
                _ if head.starts_with("OPTIONS") => OPTIONS.into(),
                Some(own) => redirection(&format!("{own}/second")),
                None if has_login(head) => location.clone(),
                None => challenge(kind),
            }
        });
        let url = format!("rtsp://admin:secret@127.0.0.1:{}/first", camera.port);
        assert_is_lost_to_a_login_at(watch(&project, &url, ""), &origin);
        other.assert_was_asked_with_no_secret();
    }
}

#[test]
fn an_rtsp_camera_keeps_the_login_within_itself_and_gives_it_to_no_other_port() {
    redirect_an_rtsp_camera(Gstreamer::System);
}

#[test_with::env(TASUKI_TEST_GSTREAMER_1_14)]
#[test]
fn an_rtsp_camera_gives_no_password_away_on_jetpack_4s_gstreamer() {
    redirect_an_rtsp_camera(Gstreamer::Old);
}

#[test]
fn the_hubs_token_does_not_follow_a_redirection_to_another_port() {
    let mut project = Project::new();
    project.write("open.onnx", MeanColor::default().onnx());
    let store =
        Server::http(&project, None, |head| if head.contains("open") { "200 OK".into() } else { challenge(BASIC) });
    let hub = Server::http(&project, None, move |head| {
        redirection(&format!("http://127.0.0.1:{}/{}", store.port, path_in_head(head).rsplit('/').next().unwrap()))
    });
    let cache = project.path("cache");
    project.set("HF_ENDPOINT", format!("http://127.0.0.1:{}", hub.port)).set("HF_HUB_CACHE", cache);
    project.set("HF_HUB_OFFLINE", "0").set("HF_TOKEN", "hf_secret");
    project.run(&["models", "get", "hf://acme/nets/open.onnx"], 0);
    let refused = project.run(&["models", "get", "hf://acme/nets/closed.onnx"], 2);
    store.assert_was_asked_with_no_secret();
    refused.assert_logged(&["which asks for a login", "HF_ENDPOINT"]);
    assert!(hub.heads.lock().iter().all(|head| head.contains("Bearer hf_secret")));
}
