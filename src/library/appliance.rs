//! A running appliance, as its host program sees it.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;

use super::error::Error;
use super::inbox::{Inbox, Received};
use super::lifecycle::{AppliedKeys, Hosting, Network, Stopped};
use super::messages::{Inference, Message};
use super::picture::Picture;
use super::spec::Spec;
use super::tensor::{Input, Tensor};
use crate::outlets::Outlets;
use crate::pipeline::{ClientCall, Handles, Pipeline, ServedModel};
use crate::serving::Frigate;
use crate::util::blocking::wait_for;
use crate::util::state_folder::StateFolder;
use crate::util::supervisor::Supervisor;

/// Cameras and models that run on threads of their own, and publish as their [`Spec`] says.
///
/// Any thread may call it. Its calls block, so an async program makes them where blocking is allowed.
/// Dropping it stops it.
pub struct Appliance {
    pub(super) pipeline: Pipeline,
    pub(super) handles: Handles,
    pub(super) outlets: Arc<Outlets>,
    /// This is one of the outlets, except in the command.
    pub(super) inbox: Arc<Inbox>,
    pub(super) frigate: Arc<Frigate>,
    /// The stop takes this. A change locks it only once its models are loaded, so that a stop need not wait for them.
    pub(super) network: Mutex<Option<Network>>,
    pub(super) supervisor: Supervisor,
    pub(super) is_the_command: bool,
    /// This is locked from the start of a reload to its end.
    pub(super) keys: Mutex<AppliedKeys>,
    /// The stop releases this, so that another appliance can have the state folder.
    pub(super) state_folder: StateFolder,
    pub(super) stopped: OnceLock<Stopped>,
}

/// tokio does not allow the appliance's runtime to be waited for on a thread of the host's runtime.
fn on_a_plain_thread<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    std::thread::scope(|scope| scope.spawn(work).join()).unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

impl Appliance {
    /// Loads the models and starts the cameras. The first start on a Jetson builds engines, which
    /// can take 20 minutes or more each, and needs [`run_as_builder`](crate::run_as_builder).
    pub fn start(spec: &Spec) -> Result<Self, Error> {
        Self::start_with(spec, Hosting::default()).map_err(Error::of)
    }

    /// Goes on with another specification. What has not changed does not notice, and after an error
    /// all is as it was. Returns the keys that take a restart and so are not in effect: `name`,
    /// `state_dir` and those of `runtime`.
    pub fn apply(&self, spec: &Spec) -> Result<Vec<String>, Error> {
        self.check_running()?;
        let outcome = on_a_plain_thread(|| self.reload(spec)).map_err(Error::of);
        self.check_running().and(outcome)
    }

    /// Hands in a frame of a camera whose source is `push://`. Its results carry `time`.
    ///
    /// It does not wait, and each model takes the frames that its rate needs. If the camera has
    /// `realtime = false`, it waits instead, so that every model sees every frame.
    pub fn push(&self, camera: &str, picture: Picture, time: SystemTime) -> Result<(), Error> {
        self.handles.frames.push(camera, picture.0, time).map_err(Error::of)?;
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
        let mut call = self.begin_call(model)?;
        let frame = picture.0.clone();
        let outcome = wait_for(call.infer_picture(move || Ok(frame.clone())));
        let result = call.conclude(outcome).map_err(Error::of_denial);
        self.check_running().and(result).map(Inference::of)
    }

    /// As [`infer`](Self::infer), with a tensor for each of the model's inputs. Returns all its outputs.
    pub fn infer_tensors(&self, model: &str, inputs: Vec<Tensor>) -> Result<Vec<Tensor>, Error> {
        let call = self.begin_call(model)?;
        let tensors = Tensor::into_inputs(inputs, call.model.signature());
        let run = async {
            call.slot.reserve(call.model.input_bytes())?;
            Ok(call.infer_tensors(tensors?, Instant::now(), None).await?.read()?)
        };
        let outcome = wait_for(run);
        let outputs = call.conclude(outcome).map_err(Error::of_denial);
        Ok(self.check_running().and(outputs)?.into_iter().map(Tensor::of_output).collect())
    }

    /// Describes the tensors that a served model takes. A simulated model takes any, and has none to describe.
    pub fn inputs(&self, model: &str) -> Result<Vec<Input>, Error> {
        let model = self.served_model(model)?;
        Ok(model.signature().iter().flat_map(|signature| &signature.inputs).map(Input::of).collect())
    }

    fn served_model(&self, model: &str) -> Result<ServedModel, Error> {
        self.check_running()?;
        self.handles.serving.served_model(model).map_err(Error::invalid)
    }

    fn begin_call(&self, model: &str) -> Result<ClientCall, Error> {
        Ok(self.served_model(model)?.begin_call(None))
    }

    /// The next result or event, or `None` if none comes within `timeout`. Up to 1024 wait to be
    /// received. Once the appliance has ended and they have all been received, it gives the cause.
    pub fn receive(&self, timeout: Duration) -> Result<Option<Message>, Error> {
        Ok(self.take_from_inbox(timeout)?.and_then(Received::into_message))
    }

    /// As [`receive`](Self::receive), with the message as it is published. In place of messages that were given up,
    /// it gives `{"type":"dropped","count":N}`.
    pub fn receive_json(&self, timeout: Duration) -> Result<Option<String>, Error> {
        Ok(self.take_from_inbox(timeout)?.and_then(Received::into_json))
    }

    fn take_from_inbox(&self, timeout: Duration) -> Result<Option<Received>, Error> {
        if let Some(message) = self.inbox.receive(timeout) {
            return Ok(Some(message));
        }
        let Err(error) = self.check_running() else { return Ok(None) };
        // Stopping ends the tracks outside zones, and their events come before the error.
        self.stop().ok();
        self.inbox.receive(Duration::ZERO).map(Some).ok_or(error)
    }

    /// Finishes the frames that have been pushed, ends every track, delivers or stores all that waits, and
    /// releases the cameras and the engines. After the pushed frames, it returns within about 8 s, even if
    /// something is stuck.
    ///
    /// The error is the one that the appliance has ended of, or says how much could not be stored in that time.
    pub fn stop(&self) -> Result<(), Error> {
        self.stopped().outcome.clone().map_err(Error::of)
    }

    /// Stops it, if it has not been stopped, and returns how that went.
    pub(crate) fn stopped(&self) -> &Stopped {
        self.stopped.get_or_init(|| on_a_plain_thread(|| self.shut_down()))
    }

    pub(crate) fn status_reader(&self) -> &crate::pipeline::StatusReader {
        &self.handles.status
    }

    pub(crate) fn supervisor(&self) -> &Supervisor {
        &self.supervisor
    }

    fn check_running(&self) -> Result<(), Error> {
        match self.supervisor.failure() {
            Some(failure) => Err(Error::of(failure)),
            None if self.supervisor.stop.is_requested() => Err(Error::stopped()),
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
            let mut stream = TcpStream::connect(address).unwrap();
            let mut answer = String::new();
            stream.write_all(b"GET /healthz HTTP/1.0\r\n\r\n").unwrap();
            stream.read_to_string(&mut answer).unwrap();
            answer
        };
        assert!(health().starts_with("HTTP/1.0 200"));

        appliance.supervisor.spawn("spool", || panic!("on purpose")).unwrap().join();
        assert!(health().starts_with("HTTP/1.0 503") && health().contains("spool: it panicked"));
        assert!(
            matches!(appliance.receive(Duration::ZERO), Ok(Some(Message::Event(event))) if event.name == "failure")
        );
        assert_eq!(appliance.receive(Duration::ZERO).unwrap_err().kind(), ErrorKind::Failed);
        assert_eq!(appliance.infer_tensors("m", Vec::new()).unwrap_err().kind(), ErrorKind::Failed);
    }
}
