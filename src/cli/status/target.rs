//! Finds the appliance, and asks it for its status.

use std::io::ErrorKind;
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::time::Duration;

use serde_json::Value;

use super::Arguments;
use crate::cli::live::text;
use crate::cli::run::temporary_runs;
use crate::config::{Candidate, Config, LenientConfig, default_state_dir, read_token};
use crate::error::{Context, Error, Result, fail, refuse};
use crate::outlets::DEFAULT_ADDRESS;
use crate::util::secret::Secret;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(4);

/// Where to ask for the status, and how.
pub struct Target {
    /// The likeliest address comes first.
    addresses: Vec<Candidate<String>>,
    token: Option<Secret>,
    /// This is the file that the addresses come from, if they do.
    config: Option<LenientConfig>,
}

/// The appliance keeps running when a mistake is made in its file, so a mistake does not stop this either.
pub fn find_target(arguments: &Arguments) -> Result<Target> {
    let config = arguments.config.as_deref().map(LenientConfig::read).transpose()?;
    let mistake = arguments.config.as_deref().and_then(|path| Config::load(path).err());
    if let Some(mistake) = &mistake {
        tracing::warn!("{}. The appliance is asked all the same", mistake.to_string().trim_end_matches('.'));
    }
    let token = match &arguments.token_file {
        Some(path) => Some(read_token(path)?),
        None => config.as_ref().and_then(LenientConfig::token),
    };
    let only = |value: String| vec![Candidate { value, is_guess: false }];
    match (&arguments.address, config) {
        (Some(address), _) => Ok(Target { addresses: only(address.clone()), token, config: None }),
        (None, None) => Ok(Target { addresses: only(usual_address().to_string()), token, config: None }),
        (None, Some(config)) => {
            let mut addresses = Vec::new();
            for Candidate { value, is_guess } in config.addresses()? {
                // A file with no mistake in it means the default address if it names none.
                addresses
                    .push(Candidate { value: reachable(value).to_string(), is_guess: is_guess && mistake.is_some() });
            }
            Ok(Target { addresses, token, config: Some(config) })
        }
    }
}

/// A run with no configuration file cannot be named, so the latest of those comes before the default address.
fn usual_address() -> SocketAddr {
    let runs = default_state_dir().map_or(Vec::new(), |state_dir| temporary_runs::addresses(&state_dir));
    let Some((&latest, earlier)) = runs.split_first() else { return DEFAULT_ADDRESS };
    let mut others: Vec<String> = earlier.iter().map(SocketAddr::to_string).collect();
    if !runs.contains(&DEFAULT_ADDRESS) {
        others.push(DEFAULT_ADDRESS.to_string());
    }
    if !others.is_empty() {
        tracing::info!(
            "this is the latest run with no configuration file, at {latest}. For another appliance, give --address {}",
            others.join(" or ")
        );
    }
    latest
}

/// An appliance that listens on all of this machine's addresses is asked on loopback.
fn reachable(address: SocketAddr) -> SocketAddr {
    if address.ip().is_unspecified() { (Ipv4Addr::LOCALHOST, address.port()).into() } else { address }
}

impl Target {
    pub fn ask(&self) -> Result<Value> {
        let address = self.choose_address().ok_or_else(|| Error::failure("there is no address to ask"))?;
        let status = ask(&address.value, self.token.as_ref())?;
        self.check_identity(address, &status)?;
        Ok(status)
    }

    /// A less likely address is taken only if nothing listens at those before it.
    fn choose_address(&self) -> Option<&Candidate<String>> {
        let is_closed = |address: &Candidate<String>| {
            let Ok(address) = address.value.parse() else { return false };
            let connection = TcpStream::connect_timeout(&address, REQUEST_TIMEOUT);
            connection.is_err_and(|error| error.kind() == ErrorKind::ConnectionRefused)
        };
        match &self.addresses[..] {
            [only] => Some(only),
            several => several.iter().find(|address| !is_closed(address)).or(several.first()),
        }
    }

    fn check_identity(&self, address: &Candidate<String>, status: &Value) -> Result<()> {
        let Some(config) = &self.config else { return Ok(()) };
        let name = text(&status["device"]);
        let at = &address.value;
        match (config.may_be_named(&name), address.is_guess) {
            (true, false) => {}
            (true, true) => tracing::warn!("the file is taken to mean the appliance {name} at {at}"),
            // A new `name` takes a restart, so this may well be the right one.
            (false, false) => tracing::warn!("the appliance at {at} is called {name}, which is not the file's name"),
            (false, true) => {
                refuse!(
                    "the appliance at {at} is called {name}, so it is another one. Mend the file, or give --address"
                )
            }
        }
        Ok(())
    }
}

fn ask(address: &str, token: Option<&Secret>) -> Result<Value> {
    let address = address.trim_start_matches("http://").trim_end_matches('/');
    let agent = ureq::Agent::config_builder().proxy(None).max_redirects(0).timeout_global(Some(REQUEST_TIMEOUT));
    let mut request = agent.build().new_agent().get(format!("http://{address}/api/status"));
    if let Some(token) = token {
        request = request.header("Authorization", format!("Bearer {}", token.0));
    }
    match request.call() {
        Ok(mut response) => {
            let doing = format!("what answers at {address} is not tasuki");
            let status: Value =
                serde_json::from_reader(response.body_mut().with_config().limit(16 << 20).reader()).or_fail(&doing)?;
            if status["models"].is_object() { Ok(status) } else { Err(Error::failure(doing)) }
        }
        Err(ureq::Error::StatusCode(401)) if token.is_some() => {
            refuse!("the appliance at {address} refused the token. Check the file")
        }
        Err(ureq::Error::StatusCode(401)) => {
            refuse!("the appliance at {address} needs its token. Name its configuration, or give --token-file")
        }
        Err(cause) => fail!(
            "no appliance answers at {address} ({cause}). It may be stopped or still loading, which `systemctl status tasuki` and its log would show. If it listens elsewhere, name its configuration"
        ),
    }
}
