//! Whom a TLS client trusts, and what its failures mean.

use std::path::Path;
use std::time::SystemTime;

use rustls::client::WantsClientCert;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{CertificateError, ClientConfig, ConfigBuilder, RootCertStore};

use crate::error::{Context, Result, refuse};

pub fn read_pem(path: &Path) -> Result<Vec<u8>> {
    let bytes = std::fs::read(path).or_refuse(format!("cannot read {}", path.display()))?;
    Ok(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).into())
}

pub fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    match CertificateDer::pem_slice_iter(&read_pem(path)?).collect::<Result<Vec<_>, _>>() {
        Ok(found) if !found.is_empty() => Ok(found),
        _ => refuse!("{} has no certificate in PEM form. Convert one with `openssl x509 -inform der`", path.display()),
    }
}

/// With no file, it trusts what the system trusts.
pub fn trusting(ca_file: Option<&Path>) -> Result<ConfigBuilder<ClientConfig, WantsClientCert>> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(match ca_file {
        Some(path) => certificates(path)?,
        None => rustls_native_certs::load_native_certs().certs,
    });
    if roots.is_empty() {
        refuse!("there is no authority to check a certificate against. Set `ca_file`, or install ca-certificates");
    }
    let builder =
        ClientConfig::builder_with_provider(crate::util::crypto::provider()).with_safe_default_protocol_versions();
    Ok(builder.or_fail("TLS cannot be set up")?.with_root_certificates(roots))
}

/// `None` if TLS is not the cause.
pub fn cause_of<'a>(error: &'a (dyn std::error::Error + 'static)) -> Option<&'a rustls::Error> {
    std::iter::successors(Some(error), |error| error.source()).find_map(|error| {
        let inside_io = || error.downcast_ref::<std::io::Error>()?.get_ref()?.downcast_ref();
        error.downcast_ref().or_else(inside_io)
    })
}

/// `peer` is who showed it, such as "broker".
pub fn explain_certificate(peer: &str, fault: &CertificateError) -> String {
    let now = humantime::format_rfc3339_seconds(SystemTime::now().max(SystemTime::UNIX_EPOCH)).to_string();
    let clock = format!("this machine's clock, which says {}", &now[..10]);
    match fault {
        CertificateError::NotValidYet | CertificateError::NotValidYetContext { .. } => format!(
            "the {peer}'s certificate is not valid yet by {clock}. A board with no battery forgets the time: set it \
             with `sudo timedatectl set-ntp true`"
        ),
        CertificateError::Expired | CertificateError::ExpiredContext { .. } => {
            format!("the {peer}'s certificate has expired by {clock}. Renew it, or set the clock")
        }
        CertificateError::UnknownIssuer | CertificateError::BadSignature => format!(
            "the {peer}'s certificate is not from a trusted authority. Name its authority's certificate in `ca_file`"
        ),
        CertificateError::Other(_) => format!(
            "the {peer}'s certificate is signed by itself, or is not of version 3. Give it one from an authority, and name \
             that in `ca_file`"
        ),
        _ => format!(
            "the {peer}'s certificate cannot be accepted: {fault}. It must have the URL's host among its subjectAltNames"
        ),
    }
}
