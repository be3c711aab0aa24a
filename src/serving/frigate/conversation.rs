//! One connection from Frigate, which has one request at a time.

use std::io::{self, ErrorKind};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};

use super::protocol::{self, Question, Region};
use super::settings::FrigateSettings;
use super::zmtp::{self, FrameReader, violation};
use crate::pipeline::{ClientCall, Denial, Host, Reason, ServedModels};
use crate::vision::CocoNumbering;

/// This is allowed for the greeting, for a request once it has begun, and for a reply to leave.
const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_HEADER_BYTES: u64 = 4096;
const MAX_REGION_BYTES: u64 = 32 << 20;

pub trait Socket: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Socket for T {}

/// What the connections of one endpoint share.
pub struct Detector {
    /// A reload may change them.
    pub settings: Mutex<FrigateSettings>,
    /// This is unset until the appliance runs.
    pub serving: Arc<OnceLock<ServedModels>>,
    pub requests: Mutex<Requests>,
}

/// What is known of the pictures that Frigate has sent to an endpoint.
#[derive(Clone, Copy, Default)]
pub struct Requests {
    pub last: Option<Instant>,
    /// How many came before the model was loaded, which therefore could not count them.
    pub too_early: u64,
}

type Peer = FrameReader<BufReader<Box<dyn Socket>>>;
type Parts = Vec<Vec<u8>>;

async fn in_time<T>(work: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    tokio::time::timeout(TIMEOUT, work).await.unwrap_or_else(|_| Err(violation("it has stalled for 10 s")))
}

impl Detector {
    /// Ends with an error of the kind `InvalidData` if the peer is at fault, and with another when it has left.
    pub async fn converse(&self, mut socket: Box<dyn Socket>, host: Host) -> io::Result<std::convert::Infallible> {
        self.check(host)?;
        in_time(socket.write_all(&zmtp::opening())).await?;
        let mut peer = in_time(FrameReader::open(BufReader::new(socket))).await?;
        loop {
            let mut reply = peer.envelope().await?;
            self.check(host)?;
            reply.extend(self.answer(&mut peer, host).await?);
            in_time(peer.skip_rest_of_message()).await?;
            in_time(peer.source.write_all(&zmtp::message(&reply))).await?;
        }
    }

    fn check(&self, host: Host) -> io::Result<()> {
        if self.settings.lock().allows(host) { Ok(()) } else { Err(violation("its address is not in `allow`")) }
    }

    fn count_too_early(&self, model: &str) {
        let mut requests = self.requests.lock();
        requests.too_early += 1;
        if requests.too_early == 1 {
            tracing::warn!(
                "model {model}: Frigate is asking while the model is still loading, and finds nothing until that has \
                 ended. These requests are counted as unavailable"
            );
        }
    }

    async fn answer(&self, peer: &mut Peer, host: Host) -> io::Result<Parts> {
        let length = in_time(peer.next_part()).await?.unwrap_or(0);
        let region = match Question::parse(&in_time(peer.body(length, MAX_HEADER_BYTES)).await?) {
            Ok(Question::HasModel) => return Ok(protocol::model_is_here()),
            Ok(Question::TakeModel) => return Ok(protocol::model_is_not_taken()),
            Ok(Question::Detect(region)) => Ok(region),
            Err(error) => Err(Denial::from(error)),
        };
        self.requests.lock().last = Some(Instant::now());
        let name = self.settings.lock().model.clone();
        let Some(model) = self.serving.get().and_then(|serving| serving.served_model(&name).ok()) else {
            self.count_too_early(&name);
            return Ok(protocol::nothing_found());
        };
        let coco = model.coco_numbering();
        let mut call = model.begin_call(host);
        let outcome = match region {
            Ok(region) => detect(peer, region, coco, &mut call).await?,
            Err(denial) => Err(denial),
        };
        Ok(call.conclude(outcome).unwrap_or_else(|denial| protocol::failure(&denial.message)))
    }
}

fn admit(region: Region, length: u64, call: &ClientCall) -> Result<(), Denial> {
    if length != region.bytes() {
        return Err(
            Reason::Invalid.because(format!("the tensor has {length} bytes, and its shape needs {}", region.bytes()))
        );
    }
    if length > MAX_REGION_BYTES {
        return Err(
            Reason::TooLarge.because("the tensor is over the limit of 32 MiB. Lower `width` and `height` in Frigate")
        );
    }
    call.slot.reserve(length)
}

async fn detect(
    peer: &mut Peer,
    region: Region,
    coco: Option<CocoNumbering>,
    call: &mut ClientCall,
) -> io::Result<Result<Parts, Denial>> {
    let length = in_time(peer.next_part()).await?.unwrap_or(0);
    if let Err(denial) = admit(region, length, call) {
        return in_time(peer.skip(length)).await.map(|()| Err(denial));
    }
    let tensor = Bytes::from(in_time(peer.body(length, MAX_REGION_BYTES)).await?);
    // After its time-out Frigate closes the connection, and opens another.
    let has_left = async { !peer.source.fill_buf().await.is_ok_and(|more| !more.is_empty()) };
    tokio::select! {
        result = call.infer_picture(move || Ok(region.to_frame(&tensor)?)) => {
            Ok(result.map(|result| region.reply_with(result.findings.detections(), coco)))
        }
        true = has_left => Err(ErrorKind::UnexpectedEof.into()),
    }
}
