//! TLS to the broker, and what its failures mean.

use std::path::PathBuf;
use std::sync::Arc;

use rustls::ClientConfig;
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use sha2::{Digest, Sha256};

use crate::error::{Context, Result, refuse};
use crate::util::tls::{cause_of, certificates, explain_certificate, read_pem, trusting};

#[derive(Clone, Debug, PartialEq)]
pub struct ClientIdentity {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct TlsSettings {
    /// `None` trusts what the system trusts.
    pub ca_file: Option<PathBuf>,
    pub identity: Option<ClientIdentity>,
    /// The protocols to offer, by which one port can serve both HTTPS and MQTT.
    pub alpn: Vec<String>,
    /// A digest of what those files held, so that a reload connects again when a certificate has been renewed.
    digest: String,
}

impl TlsSettings {
    pub fn new(ca_file: Option<PathBuf>, identity: Option<ClientIdentity>, alpn: Vec<String>) -> Self {
        let files = ca_file.iter().chain(identity.iter().flat_map(|identity| [&identity.certificate, &identity.key]));
        let mut hasher = Sha256::new();
        for path in files {
            hasher.update(std::fs::read(path).unwrap_or_default());
        }
        Self { ca_file, identity, alpn, digest: format!("{:x}", hasher.finalize()) }
    }

    /// Reads the files anew, so that a renewed certificate needs no restart.
    pub fn client(&self) -> Result<Arc<ClientConfig>> {
        let mut config = self.with_identity()?;
        config.alpn_protocols = self.alpn.iter().map(|protocol| protocol.as_bytes().into()).collect();
        Ok(config.into())
    }

    fn with_identity(&self) -> Result<ClientConfig> {
        let builder = trusting(self.ca_file.as_deref())?;
        let Some(ClientIdentity { certificate, key }) = &self.identity else {
            return Ok(builder.with_no_client_auth());
        };
        // The parser's own error could quote the key.
        let Ok(private_key) = PrivateKeyDer::from_pem_slice(&read_pem(key)?) else {
            refuse!(
                "{} has no private key in PEM form without a passphrase. `openssl pkey` takes one off",
                key.display()
            );
        };
        let config = builder.with_client_auth_cert(certificates(certificate)?, private_key);
        config.or_refuse(format!("{} and {} cannot be used together", certificate.display(), key.display()))
    }
}

/// Returns `None` if TLS is not the cause.
pub fn explain(error: &(dyn std::error::Error + 'static)) -> Option<String> {
    Some(match cause_of(error)? {
        rustls::Error::InvalidCertificate(cause) => explain_certificate("broker", cause),
        rustls::Error::AlertReceived(rustls::AlertDescription::NoApplicationProtocol) => {
            "the broker has none of the protocols in `alpn`. Check it, and the port of `url`".into()
        }
        rustls::Error::AlertReceived(alert) => {
            format!(
                "the broker refused this client's certificate or its lack of one ({alert:?}). Check `cert_file` and `key_file`"
            )
        }
        other => format!("TLS failed: {other}. Check that the port of `url` is one for TLS"),
    })
}
