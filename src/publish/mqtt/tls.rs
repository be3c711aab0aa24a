//! TLS to the broker, and what its failures mean.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{CertificateError, ClientConfig, RootCertStore};

use crate::error::{Context, Result, refuse};

#[derive(Clone, Debug, Default)]
pub struct TlsSettings {
    /// `None` trusts what the system trusts.
    pub ca_file: Option<PathBuf>,
    /// This client's certificate and its key.
    pub identity: Option<[PathBuf; 2]>,
}

fn read_pem(path: &Path) -> Result<Vec<u8>> {
    let bytes = std::fs::read(path).or_refuse(format!("cannot read {}", path.display()))?;
    Ok(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).into())
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    match CertificateDer::pem_slice_iter(&read_pem(path)?).collect::<Result<Vec<_>, _>>() {
        Ok(found) if !found.is_empty() => Ok(found),
        _ => refuse!("{} has no certificate in PEM form. Convert one with `openssl x509 -inform der`", path.display()),
    }
}

impl TlsSettings {
    /// Reads the files anew, so that a renewed certificate needs no restart.
    pub fn client(&self) -> Result<Arc<ClientConfig>> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(match &self.ca_file {
            Some(path) => certificates(path)?,
            None => rustls_native_certs::load_native_certs().certs,
        });
        if roots.is_empty() {
            refuse!("there is no authority to check the broker against. Set `ca_file`, or install ca-certificates");
        }
        let builder =
            ClientConfig::builder_with_provider(crate::crypto::provider()).with_safe_default_protocol_versions();
        let builder = builder.or_fail("TLS cannot be set up")?.with_root_certificates(roots);
        let Some([certificate, key]) = &self.identity else { return Ok(Arc::new(builder.with_no_client_auth())) };
        // The parser's own error could quote the key.
        let Ok(private_key) = PrivateKeyDer::from_pem_slice(&read_pem(key)?) else {
            refuse!(
                "{} has no private key in PEM form without a passphrase. `openssl pkey` takes one off",
                key.display()
            );
        };
        let config = builder.with_client_auth_cert(certificates(certificate)?, private_key);
        config.map(Arc::new).or_refuse(format!(
            "{} and {} cannot be used together",
            certificate.display(),
            key.display()
        ))
    }
}

/// `None` if TLS is not the cause.
pub fn explain(error: &(dyn std::error::Error + 'static)) -> Option<String> {
    let cause = std::iter::successors(Some(error), |error| error.source()).find_map(|error| {
        error
            .downcast_ref()
            .or_else(|| error.downcast_ref::<std::io::Error>()?.get_ref()?.downcast_ref::<rustls::Error>())
    })?;
    let now = humantime::format_rfc3339_seconds(SystemTime::now().max(SystemTime::UNIX_EPOCH)).to_string();
    let clock = format!("this machine's clock, which says {}", &now[..10]);
    let set_it = "A board with no battery forgets the time: set it with `sudo timedatectl set-ntp true`";
    Some(match cause {
        rustls::Error::InvalidCertificate(fault) => match fault {
            CertificateError::NotValidYet | CertificateError::NotValidYetContext { .. } => {
                format!("the broker's certificate is not valid yet by {clock}. {set_it}")
            }
            CertificateError::Expired | CertificateError::ExpiredContext { .. } => {
                format!("the broker's certificate has expired by {clock}. Renew it, or set the clock")
            }
            CertificateError::UnknownIssuer | CertificateError::BadSignature => {
                "the broker's certificate is not from a trusted authority. Name its authority's certificate in `ca_file`".into()
            }
            _ => format!(
                "the broker's certificate cannot be accepted: {fault}. It must be of version 3, be signed by an authority \
                 other than itself, and have the host of `url` among its subjectAltNames"
            ),
        },
        rustls::Error::AlertReceived(alert) => {
            format!("the broker refused this client's certificate or its lack of one ({alert:?}). Check `cert_file` and `key_file`")
        }
        other => format!("TLS failed: {other}. Check that the port of `url` is one for TLS"),
    })
}
