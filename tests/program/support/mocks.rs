//! Servers on loopback that behave as real cameras and brokers are reported to.

use std::io::{self, Read, Write};
use std::net::TcpListener;
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::Project;

pub trait Link: Read + Write {}
impl<T: Read + Write> Link for T {}

pub type Tls = Option<Arc<rustls::ServerConfig>>;

/// Serves each connection on a thread of its own, and returns the port.
pub fn serve(tls: Tls, handle: impl Fn(&mut dyn Link) -> io::Result<()> + Send + Sync + 'static) -> u16 {
    let (listener, handle) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(handle));
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let (tls, handle) = (tls.clone(), handle.clone());
            stream.set_nodelay(true).unwrap();
            std::thread::spawn(move || match tls {
                Some(tls) => handle(&mut rustls::StreamOwned::new(rustls::ServerConnection::new(tls).unwrap(), stream)),
                None => handle(&mut stream),
            });
        }
    });
    port
}

/// Leaves a certificate for 127.0.0.1 in `camera.pem`, signed by itself.
pub fn self_signed(project: &Project) -> Tls {
    project.shell(
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=camera \
         -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:false -keyout camera.key -out camera.pem",
    );
    let certificate = CertificateDer::from_pem_file(project.path("camera.pem")).unwrap();
    let key = PrivateKeyDer::from_pem_file(project.path("camera.key")).unwrap();
    #[expect(deprecated, reason = "it is the one that the program has")]
    let builder = rustls::ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    let builder = builder.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    Some(Arc::new(builder.with_single_cert(vec![certificate], key).unwrap()))
}

/// Of an HTTP or RTSP request.
pub fn read_head(link: &mut dyn Link) -> io::Result<String> {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        let mut byte = [0];
        link.read_exact(&mut byte)?;
        head.extend(byte);
    }
    Ok(String::from_utf8_lossy(&head).into())
}

pub fn answer(link: &mut dyn Link, status: &str, content_type: &str, body: &[u8]) -> io::Result<()> {
    let length = body.len();
    write!(link, "HTTP/1.0 {status}\r\nContent-Type: {content_type}\r\nContent-Length: {length}\r\n\r\n")?;
    link.write_all(body)
}

pub fn picture(color: [u8; 3], format: image::ImageFormat) -> Vec<u8> {
    let mut bytes = io::Cursor::new(Vec::new());
    image::RgbImage::from_pixel(64, 48, image::Rgb(color)).write_to(&mut bytes, format).unwrap();
    bytes.into_inner()
}

/// Answers every request with that type and no length, and sends `part` over and over. Returns the URL.
pub fn endless_camera(content_type: &'static str, part: Vec<u8>) -> String {
    let port = serve(None, move |link| {
        read_head(link)?;
        write!(link, "HTTP/1.0 200 OK\r\nContent-Type: {content_type}\r\n\r\n")?;
        loop {
            link.write_all(&part)?;
            std::thread::sleep(Duration::from_millis(50));
        }
    });
    format!("http://127.0.0.1:{port}/video")
}

/// Serves the project's folder to admin:secret.
pub fn file_server(project: &Project, tls: Tls) -> u16 {
    let folder = project.path("");
    serve(tls, move |link| {
        let head = read_head(link)?;
        if !head.contains("Basic YWRtaW46c2VjcmV0") {
            return answer(link, "401 Unauthorized\r\nWWW-Authenticate: Basic realm=\"camera\"", "text/plain", b"");
        }
        match std::fs::read(folder.join(&head.split(' ').nth(1).unwrap()[1..])) {
            Ok(file) => answer(link, "200 OK", "application/octet-stream", &file),
            Err(_) => answer(link, "404 Not Found", "text/plain", b""),
        }
    })
}

/// H.264 over TCP, whose only key frame is the first. Its answer to PLAY has no `RTP-Info`.
#[derive(Clone)]
pub struct OneKeyFrameCamera {
    units: Vec<Vec<u8>>,
    /// This many frames come at once.
    pub opening_burst: u32,
}

impl OneKeyFrameCamera {
    pub fn blue(project: &Project) -> Self {
        project.shell(
            "ffmpeg -v error -f lavfi -i color=0x0a3cdc:s=64x48:r=25:d=130 -c:v libx264 -preset ultrafast -g 9999 \
             -threads 1 -pix_fmt yuv420p -bsf:v filter_units=remove_types=6 blue.h264",
        );
        let stream = std::fs::read(project.path("blue.h264")).unwrap();
        let mut starts: Vec<usize> = (0..stream.len()).filter(|at| stream[*at..].starts_with(&[0, 0, 1])).collect();
        starts.push(stream.len());
        let unit = |[start, end]: &[usize; 2]| {
            let unit = &stream[start + 3..*end];
            unit.strip_suffix(&[0]).unwrap_or(unit).to_vec()
        };
        Self { units: starts.array_windows().map(unit).collect(), opening_burst: 0 }
    }

    pub fn start(&self, tls: Tls) -> u16 {
        let camera = self.clone();
        serve(tls, move |link| camera.talk(link))
    }

    fn talk(&self, link: &mut dyn Link) -> io::Result<()> {
        let [sps, pps] = [0, 1].map(|index| base64::prelude::BASE64_STANDARD.encode(&self.units[index]));
        let session = format!(
            "v=0\r\no=- 0 0 IN IP4 127.0.0.1\r\ns=-\r\nt=0 0\r\nm=video 0 RTP/AVP 96\r\na=rtpmap:96 H264/90000\r\n\
             a=fmtp:96 packetization-mode=1;sprop-parameter-sets={sps},{pps}\r\na=control:track\r\n"
        );
        loop {
            let head = read_head(link)?;
            let number = head.lines().find(|line| line.starts_with("CSeq")).unwrap_or_default();
            let rest = match head.split(' ').next().unwrap_or_default() {
                "DESCRIBE" => {
                    format!("Content-Type: application/sdp\r\nContent-Length: {}\r\n\r\n{session}", session.len())
                }
                "SETUP" => "Session: 7\r\nTransport: RTP/AVP/TCP;unicast;interleaved=0-1\r\n\r\n".into(),
                _ => "Public: DESCRIBE, SETUP, PLAY, TEARDOWN\r\n\r\n".into(),
            };
            link.write_all(format!("RTSP/1.0 200 OK\r\n{number}\r\n{rest}").as_bytes())?;
            if head.starts_with("PLAY") {
                return self.play(link);
            }
        }
    }

    /// Each frame is small enough for one packet.
    fn play(&self, link: &mut dyn Link) -> io::Result<()> {
        for (frame, unit) in (0_u32..).zip(&self.units[2..]) {
            let length = (12 + unit.len() as u16).to_be_bytes();
            let (number, time) = ((frame as u16).to_be_bytes(), (frame * 3600).to_be_bytes());
            link.write_all(&[&b"$\0"[..], &length, &[0x80, 0x80 | 96], &number, &time, b"ssrc", unit].concat())?;
            if frame >= self.opening_burst {
                std::thread::sleep(Duration::from_millis(40));
            }
        }
        Ok(())
    }
}

/// Answers every RTSP request with that status.
pub fn refusing_rtsp_camera(status: &'static str) -> u16 {
    serve(None, move |link| {
        loop {
            let head = read_head(link)?;
            let number = head.lines().find(|line| line.starts_with("CSeq")).unwrap_or_default();
            link.write_all(format!("RTSP/1.0 {status}\r\n{number}\r\n\r\n").as_bytes())?;
        }
    })
}
