//! Why a camera on the network gave no answer. GStreamer has one error for a wrong name, a closed
//! port and a certificate that it does not trust, so the connection is made again here, step by step.

use std::io::ErrorKind;
use std::net::{TcpStream, ToSocketAddrs};
use std::time::Duration;

use rustls::ClientConnection;
use rustls::pki_types::ServerName;

use super::address::Address;
use super::source::Trust;
use crate::error::{Error, Result, fail};
use crate::util::tls;

const STEP_TIMEOUT: Duration = Duration::from_millis(1500);

/// Fails with the step that does not work.
pub fn check(address: &Address, trust: &Trust) -> Result<()> {
    let Some((host, port)) = address.tcp_endpoint() else { return Ok(()) };
    let mut connection = connect(&host, port)?;
    let ca_file = match trust {
        Trust::System => None,
        Trust::Authorities(path) => Some(&**path),
        Trust::Any => return Ok(()),
    };
    if !address.is_encrypted() {
        return Ok(());
    }
    let Ok(name) = ServerName::try_from(host) else { return Ok(()) };
    let config = tls::trusting(ca_file)?.with_no_client_auth();
    let mut session = ClientConnection::new(config.into(), name).map_err(Error::failure)?;
    connection.set_read_timeout(Some(STEP_TIMEOUT)).map_err(Error::failure)?;
    let Err(error) = session.complete_io(&mut connection) else { return Ok(()) };
    match tls::cause_of(&error) {
        Some(rustls::Error::InvalidCertificate(fault)) => {
            Err(Error::failure(tls::explain_certificate("camera", fault))
                .with_remedy("To accept any certificate from this camera, set `verify_tls = false`"))
        }
        Some(rustls::Error::InvalidMessage(_)) => {
            fail!("the camera does not speak TLS on this port. Check the port, or leave the s out of the URL's scheme")
        }
        // GStreamer's TLS knows older versions than ours, so other failures prove nothing.
        _ => Ok(()),
    }
}

fn connect(host: &str, port: u16) -> Result<TcpStream> {
    let Ok(candidates) = (host, port).to_socket_addrs() else {
        fail!("its host's name cannot be found. Check the name, and this machine's DNS")
    };
    let mut failure = ErrorKind::HostUnreachable;
    for candidate in candidates.take(2) {
        match TcpStream::connect_timeout(&candidate, STEP_TIMEOUT) {
            Ok(connection) => return Ok(connection),
            Err(error) => failure = error.kind(),
        }
    }
    fail!("cannot connect: {failure}. Check that the camera is on, and its address and port")
}
