//! Network cameras on loopback.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

use super::standin::make;
use super::{Project, free_port, path_in, wait_for};

/// Which installation of GStreamer a project runs on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Gstreamer {
    System,
    /// JetPack 4's, from conda-forge. It has no HTTP, TLS, H.264 or JPEG.
    Old,
}

impl Gstreamer {
    fn prefix(self) -> Option<PathBuf> {
        (self == Self::Old).then(|| path_in("TASUKI_TEST_GSTREAMER_1_14"))
    }

    /// Builds a target of `tests/standin/gstreamer.mk` against this installation, and returns its path.
    fn build(self, target: &str) -> PathBuf {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("gstreamer-{self:?}"));
        let path = folder.join(target);
        make(|command| {
            command.args(["-f", "gstreamer.mk", &format!("OUT={}", folder.display())]).arg(&path);
            command.envs(self.prefix().map(|prefix| ("PKG_CONFIG_PATH", prefix.join("lib/pkgconfig"))))
        });
        path
    }

    pub fn use_in(self, project: &mut Project) {
        if let Some(prefix) = self.prefix() {
            project
                .set("LD_LIBRARY_PATH", prefix.join("lib"))
                .set("GST_PLUGIN_SYSTEM_PATH", prefix.join("lib/gstreamer-1.0"))
                .set("GST_REGISTRY", prefix.join("registry.bin"));
        }
    }

    /// The same, with the stand-ins for a Jetson's elements.
    pub fn use_as_jetson_in(self, project: &mut Project) {
        let plugin = self.build("libgstjetson.so");
        self.use_in(project);
        project.set("GST_PLUGIN_PATH", plugin.parent().unwrap()).set("GST_REGISTRY", plugin.with_extension("registry"));
    }
}

pub const H264: &str = "x264enc tune=zerolatency speed-preset=ultrafast key-int-max=15 ! rtph264pay config-interval=1";

pub struct RtspServer {
    pub port: u16,
    pub refuses_tcp: bool,
    program: PathBuf,
    pipeline: String,
    process: Option<Child>,
}

impl RtspServer {
    /// Not started yet. It will send a blue picture through `encoder`, and sound.
    pub fn new(encoder: &str) -> Self {
        let picture = "videotestsrc is-live=true pattern=solid-color foreground-color=0xff0a3cdc ! video/x-raw,format=I420,width=320,height=240,framerate=30/1";
        Self {
            port: free_port(),
            program: Gstreamer::System.build("rtsp_server"),
            pipeline: format!(
                "( {picture} ! {encoder} name=pay0 audiotestsrc is-live=true ! alawenc ! rtppcmapay name=pay1 )"
            ),
            refuses_tcp: false,
            process: None,
        }
    }

    pub fn source(&self) -> String {
        format!("source = 'rtsp://admin:p@ss%2F1@127.0.0.1:{}/stream'\n", self.port)
    }

    pub fn start(&mut self) {
        self.process = Some(
            Command::new(&self.program)
                .arg(self.port.to_string())
                .arg(&self.pipeline)
                .args(self.refuses_tcp.then_some("udp"))
                .spawn()
                .unwrap(),
        );
        wait_for("the RTSP server", || TcpStream::connect(("127.0.0.1", self.port)).ok());
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(self.process.as_ref().unwrap()), signal).unwrap();
    }

    pub fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            process.kill().ok();
            process.wait().ok();
        }
    }
}

impl Drop for RtspServer {
    fn drop(&mut self) {
        self.kill();
    }
}

/// Sends square frames of one colour at about 30 FPS, and cuts every tenth short.
pub struct MjpegServer {
    pub port: u16,
    side: Arc<AtomicU32>,
}

impl MjpegServer {
    pub fn start(color: [u8; 3]) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let this = Self { port: listener.local_addr().unwrap().port(), side: Arc::new(64.into()) };
        let side = this.side.clone();
        std::thread::spawn(move || {
            listener.incoming().for_each(|stream| drop(Self::serve(stream.unwrap(), color, &side)))
        });
        this
    }

    pub fn resize(&self, side: u32) {
        self.side.store(side, Ordering::Relaxed);
    }

    fn serve(mut stream: TcpStream, color: [u8; 3], side: &AtomicU32) -> std::io::Result<()> {
        let head: String =
            BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        // admin:secret
        if !head.contains("Basic YWRtaW46c2VjcmV0") {
            return stream.write_all(b"HTTP/1.1 401 Unauthorized\r\nWWW-Authenticate: Basic realm=\"camera\"\r\nConnection: close\r\nContent-Length: 0\r\n\r\n");
        }
        stream.write_all(b"HTTP/1.0 200 OK\r\nContent-Type: multipart/x-mixed-replace; boundary=frame\r\n\r\n")?;
        for number in 1..100_000 {
            let (mut jpeg, side) = (Vec::new(), side.load(Ordering::Relaxed));
            image::codecs::jpeg::JpegEncoder::new(&mut jpeg)
                .encode_image(&image::RgbImage::from_pixel(side, side, image::Rgb(color)))
                .unwrap();
            jpeg.truncate(jpeg.len() - if number % 10 == 0 { 20 } else { 0 });
            let head = format!("--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {}\r\n\r\n", jpeg.len());
            stream.write_all(&[head.as_bytes(), &jpeg, b"\r\n"].concat())?;
            std::thread::sleep(Duration::from_millis(33));
        }
        Ok(())
    }
}
