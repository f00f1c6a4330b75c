//! Reads `database_url`, giving its TLS options the meaning that libpq gives them.

use std::{collections::HashMap, sync::Arc, time::Duration};

use percent_encoding::percent_decode_str;
use rustls::{
    ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor,
    },
    crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature},
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
};
use tokio_postgres::{
    Config,
    config::{SslMode, TargetSessionAttrs},
};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::{Error, Result, causes};

const TLS_OPTIONS: [&str; 4] = ["sslmode", "sslrootcert", "sslcert", "sslkey"];
const FORM: &str = "Write it as postgres://USER:PASSWORD@HOST:PORT/DATABASE, with special characters percent-encoded.";

/// Where and how to connect.
#[derive(Clone)]
pub(super) struct Target {
    pub config: Config,
    pub tls: MakeRustlsConnect,
}

impl Target {
    pub fn parse(url: &str) -> Result<Self> {
        let (base, query) = url.trim().split_once('?').unwrap_or((url.trim(), ""));
        if !base.starts_with("postgres://") && !base.starts_with("postgresql://") {
            return Err(Error::invalid(format!("database_url is not a PostgreSQL URL. {FORM}")));
        }
        let (mut options, mut rest) = (HashMap::new(), Vec::new());
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            match pair.split_once('=') {
                Some((key, value)) if TLS_OPTIONS.contains(&key) => {
                    options.insert(key, percent_decode_str(value).decode_utf8_lossy().into_owned());
                }
                _ => rest.push(pair),
            }
        }
        let mut config: Config = format!("{base}?{}", rest.join("&"))
            .parse()
            .map_err(|error| Error::invalid(format!("database_url: {}. {FORM}", causes(&error))))?;
        if config.get_hosts().is_empty() && config.get_hostaddrs().is_empty() {
            return Err(Error::invalid(format!("database_url names no host. {FORM}")));
        }
        if config.get_application_name().is_none() {
            config.application_name("soloist");
        }
        if config.get_connect_timeout().is_none() {
            config.connect_timeout(Duration::from_secs(2));
        }
        config
            .target_session_attrs(TargetSessionAttrs::ReadWrite)
            .keepalives_idle(Duration::from_secs(15))
            .keepalives_interval(Duration::from_secs(5))
            .tcp_user_timeout(Duration::from_secs(30));
        let (mode, tls) = tls(&options).map_err(|error| Error::invalid(format!("database_url: {error}")))?;
        config.ssl_mode(mode);
        Ok(Self { config, tls: MakeRustlsConnect::new(tls) })
    }
}

fn tls(options: &HashMap<&str, String>) -> Result<(SslMode, ClientConfig), Box<dyn std::error::Error>> {
    let option = |key: &str| options.get(key).map(String::as_str);
    let root = option("sslrootcert");
    let mode = option("sslmode").unwrap_or(if root == Some("system") { "verify-full" } else { "prefer" });
    let provider = crate::tls_provider();
    let algorithms = provider.signature_verification_algorithms;
    let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    let builder = match mode {
        "verify-full" => builder.with_root_certificates(roots(root)?),
        "disable" | "allow" | "prefer" | "require" | "verify-ca" => {
            let checks_chain = mode == "verify-ca" || (mode != "disable" && root.is_some());
            let roots = checks_chain.then(|| roots(root)).transpose()?;
            builder.dangerous().with_custom_certificate_verifier(Arc::new(AnyName { roots, algorithms }))
        }
        _ => return Err("sslmode is unknown. Use disable, prefer, require, verify-ca or verify-full.".into()),
    };
    let config = match (option("sslcert"), option("sslkey")) {
        (Some(cert), Some(key)) => {
            let key = PrivateKeyDer::from_pem_file(key).map_err(|error| unreadable(key, &error))?;
            builder.with_client_auth_cert(certificates(cert)?, key)?
        }
        (None, None) => builder.with_no_client_auth(),
        _ => return Err("give both sslcert and sslkey, or neither.".into()),
    };
    let mode = match mode {
        "disable" => SslMode::Disable,
        "allow" | "prefer" => SslMode::Prefer,
        _ => SslMode::Require,
    };
    Ok((mode, config))
}

fn roots(file: Option<&str>) -> Result<RootCertStore, String> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(match file {
        None | Some("system") => rustls_native_certs::load_native_certs().certs,
        Some(file) => certificates(file)?,
    });
    if roots.is_empty() {
        return Err("no root certificate was found. Point sslrootcert to a PEM file that holds one.".into());
    }
    Ok(roots)
}

fn certificates(file: &str) -> Result<Vec<CertificateDer<'static>>, String> {
    CertificateDer::pem_file_iter(file).and_then(Iterator::collect).map_err(|error| unreadable(file, &error))
}

fn unreadable(file: &str, error: &dyn std::error::Error) -> String {
    format!("cannot read {file}: {error}. Name a readable PEM file.")
}

/// The modes below `verify-full`: the host name is not checked, and the chain only against `roots`.
#[derive(Debug)]
struct AnyName {
    roots: Option<RootCertStore>,
    algorithms: WebPkiSupportedAlgorithms,
}

type Checked<T> = Result<T, rustls::Error>;

impl ServerCertVerifier for AnyName {
    fn verify_server_cert(
        &self,
        cert: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Checked<ServerCertVerified> {
        if let Some(roots) = &self.roots {
            let cert = ParsedCertificate::try_from(cert)?;
            verify_server_cert_signed_by_trust_anchor(&cert, roots, chain, now, self.algorithms.all)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        cert: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Checked<HandshakeSignatureValid> {
        verify_tls12_signature(message, cert, signed, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        cert: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Checked<HandshakeSignatureValid> {
        verify_tls13_signature(message, cert, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
