//! The cryptography under all TLS.

use std::sync::Arc;

use rustls::crypto::CryptoProvider;

#[expect(deprecated, reason = "it lacks post-quantum key exchange, but needs no more than a C compiler to cross-build")]
pub fn provider() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}
