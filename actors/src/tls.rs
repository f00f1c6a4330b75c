//! The cryptography behind TLS.

use std::sync::Arc;

use rustls::crypto::CryptoProvider;

/// The process's rustls provider. If the program has chosen none, this installs ring: clients such
/// as Redis's take the process's provider, and panic without one.
#[expect(deprecated, reason = "ring has no post-quantum key exchange, but needs no C toolchain beyond cc")]
pub fn tls_provider() -> Arc<CryptoProvider> {
    CryptoProvider::get_default().cloned().unwrap_or_else(|| {
        let ring = rustls::crypto::ring::default_provider();
        let _ = ring.clone().install_default();
        Arc::new(ring)
    })
}
