//! A running appliance, as its host program sees it.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant, SystemTime};

use super::error::Error;
use super::inbox::Inbox;
use super::messages::{Inference, Message};
use super::picture::Picture;
use super::service::{Hosting, Service};
use super::spec::Spec;
use super::tensor::Tensor;
use crate::pipeline::{Report, Visit};
use crate::util::blocking::wait_for;

/// How soon `receive` notices that the appliance has ended.
const POLL: Duration = Duration::from_millis(50);
/// The end of the year 9999, after which no time can be published.
const LATEST_TIME: Duration = Duration::from_secs(253_402_300_799);

/// Cameras and models that run on threads of their own, and publish as their [`Spec`] says.
///
/// Any thread may call it. Its calls block, so an async program makes them where blocking is allowed.
/// Dropping it stops it.
pub struct Appliance {
    pub(crate) service: Service,
    inbox: Arc<Inbox>,
    ending: OnceLock<Result<(), Error>>,
}

/// The outlets wait on a runtime of their own, which tokio does not allow on a thread of the host's runtime.
fn on_a_plain_thread<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    std::thread::scope(|scope| scope.spawn(work).join()).unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

impl Appliance {
    /// Loads the models and starts the cameras. The first start on a Jetson builds engines, which
    /// takes minutes and needs [`run_as_builder`](crate::run_as_builder).
    pub fn start(spec: &Spec) -> Result<Self, Error> {
        Self::start_with(spec, Hosting::default())
    }

    pub(crate) fn start_with(spec: &Spec, hosting: Hosting) -> Result<Self, Error> {
        let inbox = Arc::<Inbox>::default();
        let read_inbox = (!hosting.is_the_command).then(|| inbox.clone());
        let listen = move |report: &Report| read_inbox.iter().for_each(|inbox| inbox.put(report));
        Ok(Self { service: Service::start(spec, hosting, listen).map_err(Error::of)?, inbox, ending: OnceLock::new() })
    }

    /// Goes on with another specification. What has not changed does not notice, and after an error
    /// all is as it was. Returns the keys that take a restart and so are not in effect: `name`,
    /// `state_dir` and those of `runtime`.
    pub fn apply(&self, spec: &Spec) -> Result<Vec<String>, Error> {
        self.check_running()?;
        let outcome = on_a_plain_thread(|| self.service.apply(spec)).map_err(Error::of);
        self.check_running().and(outcome)
    }

    /// Hands in a frame of a camera whose source is `push://`. Its results carry `time`.
    ///
    /// It does not wait, and each model takes the frames that its rate needs. If the camera has
    /// `realtime = false`, it waits instead, so that every model sees every frame.
    pub fn push(&self, camera: &str, picture: Picture, time: SystemTime) -> Result<(), Error> {
        if !time.duration_since(SystemTime::UNIX_EPOCH).is_ok_and(|since| since <= LATEST_TIME) {
            return Err(Error::invalid("a frame's time must lie between the years 1970 and 9999"));
        }
        self.service.handles.frames.push(camera, picture.0, time).map_err(Error::of)?;
        self.check_running()
    }

    /// Runs a served model on one picture, and waits for the result. That is not published, and is
    /// not tracked.
    ///
    /// ```
    /// use tasuki::{Appliance, Picture, PixelFormat, Spec};
    ///
    /// # let folder = tempfile::tempdir().unwrap();
    /// let spec = Spec::builder().set("models.people.sim_ms", 5).serve("people");
    /// # let spec = spec.set("state_dir", folder.path());
    /// let appliance = Appliance::start(&spec.build()?)?;
    ///
    /// let picture = Picture::new(64, 48, PixelFormat::Rgb, vec![0; 64 * 48 * 3])?;
    /// let result = appliance.infer("people", &picture)?;
    /// assert_eq!(result.size, [64, 48]);
    /// # Ok::<(), tasuki::Error>(())
    /// ```
    pub fn infer(&self, model: &str, picture: &Picture) -> Result<Inference, Error> {
        let (mut visit, frame) = (self.visit(model)?, picture.0.clone());
        let outcome = wait_for(visit.infer_picture(move || Ok(frame.clone())));
        let result = visit.conclude(outcome).map_err(Error::of_denial);
        self.check_running().and(result).map(Inference::of)
    }

    /// As [`infer`](Self::infer), with a tensor for each of the model's inputs. Returns all its outputs.
    pub fn infer_tensors(&self, model: &str, inputs: Vec<Tensor>) -> Result<Vec<Tensor>, Error> {
        let visit = self.visit(model)?;
        let tensors = Tensor::into_inputs(inputs, visit.model.signature());
        let run = async {
            visit.reserve(visit.model.input_bytes())?;
            Ok(visit.infer_tensors(tensors?, Instant::now(), None).await?.read()?)
        };
        let outcome = wait_for(run);
        let outputs = visit.conclude(outcome).map_err(Error::of_denial);
        Ok(self.check_running().and(outputs)?.into_iter().map(Tensor::of_output).collect())
    }

    fn visit(&self, model: &str) -> Result<Visit, Error> {
        self.check_running()?;
        Ok(self.service.handles.serving.served_model(model).map_err(Error::invalid)?.visit(None))
    }

    /// The next result or event, or `None` if none comes within `timeout`. Up to 1024 wait to be
    /// received. Once the appliance has ended and they have all been received, it gives the cause.
    pub fn receive(&self, timeout: Duration) -> Result<Option<Message>, Error> {
        let start = Instant::now();
        loop {
            if let Some(message) = self.inbox.take(timeout.saturating_sub(start.elapsed()).min(POLL)) {
                return Ok(Some(message));
            }
            if let Err(error) = self.check_running() {
                // Stopping ends the tracks, and their events come before the error.
                self.stop().ok();
                return self.inbox.take(Duration::ZERO).map(Some).ok_or(error);
            }
            if start.elapsed() >= timeout {
                return Ok(None);
            }
        }
    }

    /// Ends every track, sends or spools what waits, and releases the cameras and the engines. It takes
    /// under 3 s. Gives the fault if the appliance has ended of one.
    pub fn stop(&self) -> Result<(), Error> {
        self.stop_with(|_| {}).1
    }

    /// Also returns the names of the threads that are stuck, to the first caller.
    pub(crate) fn stop_with(
        &self,
        before_flushing: impl FnOnce(&crate::error::Result<()>) + Send,
    ) -> (Vec<String>, Result<(), Error>) {
        let mut stuck = Vec::new();
        let outcome = self.ending.get_or_init(|| {
            let ending = on_a_plain_thread(|| self.service.finish(before_flushing));
            stuck = ending.stuck;
            ending.outcome.map_err(Error::of)
        });
        (stuck, outcome.clone())
    }

    fn check_running(&self) -> Result<(), Error> {
        match self.service.supervisor.failure() {
            Some(failure) => Err(Error::of(failure)),
            None if self.service.supervisor.stop.is_requested() => Err(Error::stopped()),
            None => Ok(()),
        }
    }
}

impl Drop for Appliance {
    fn drop(&mut self) {
        self.stop().ok();
    }
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::net::{TcpListener, TcpStream};

    use super::*;
    use crate::ErrorKind;

    #[test]
    fn a_panic_in_any_thread_fails_healthz_is_published_and_is_every_later_calls_error() {
        let folder = tempfile::tempdir().unwrap();
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let spec = Spec::builder().set("state_dir", folder.path()).set("http.listen", address.to_string());
        let appliance = Appliance::start(&spec.set("models.m.sim_ms", 1).serve("m").build().unwrap()).unwrap();
        let health = || {
            let (mut stream, mut answer) = (TcpStream::connect(address).unwrap(), String::new());
            stream.write_all(b"GET /healthz HTTP/1.0\r\n\r\n").unwrap();
            stream.read_to_string(&mut answer).unwrap();
            answer
        };
        assert!(health().starts_with("HTTP/1.0 200"));

        appliance.service.supervisor.spawn("spool", || panic!("on purpose")).unwrap().join();
        assert!(health().starts_with("HTTP/1.0 503") && health().contains("spool: it panicked"));
        assert!(
            matches!(appliance.receive(Duration::ZERO), Ok(Some(Message::Event(event))) if event.name == "failure")
        );
        assert_eq!(appliance.receive(Duration::ZERO).unwrap_err().kind(), ErrorKind::Failed);
        assert_eq!(appliance.infer_tensors("m", Vec::new()).unwrap_err().kind(), ErrorKind::Failed);
    }
}
