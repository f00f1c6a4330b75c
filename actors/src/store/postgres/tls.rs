//! TLS to PostgreSQL through OpenSSL, with the checks that libpq makes for each `sslmode`.

use std::{
    error::Error,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

use futures_util::future::BoxFuture;
use openssl::{
    error::ErrorStack,
    nid::Nid,
    pkey::{PKey, Private},
    ssl::{ConnectConfiguration, SslConnector, SslFiletype, SslMethod, SslVerifyMode, SslVersion},
    x509::{
        X509, X509StoreContextRef,
        store::{X509Lookup, X509Store, X509StoreBuilder},
        verify::X509VerifyFlags,
    },
};
use postgres_openssl::{TlsConnector, TlsStream, set_postgresql_alpn};
use tokio_postgres::{
    Socket,
    config::SslMode,
    tls::{MakeTlsConnect, TlsConnect},
};

use super::options::Options;

/// OpenSSL's `X509_V_ERR_IP_ADDRESS_MISMATCH`.
const ADDRESS_MISMATCH: i32 = 64;

/// The client's chain of certificates, and its key.
type Identity = (Vec<X509>, PKey<Private>);
type Failure = Box<dyn Error + Send + Sync>;

#[derive(Clone)]
pub(super) struct Tls {
    options: Arc<Options>,
    /// Made at the first handshake, since loading the system's roots costs time and memory.
    connector: Arc<OnceLock<Result<SslConnector, ErrorStack>>>,
}

impl Tls {
    /// Reads each file once, so that a bad one stops the start.
    pub fn new(options: Arc<Options>) -> Result<Self, Failure> {
        let tls = Self { options, connector: Arc::default() };
        if tls.options.get("sslnegotiation") == Some("direct") && tls.attempts() != [SslMode::Require] {
            return Err("sslnegotiation=direct needs sslmode=require or a stricter one.".into());
        }
        if tls.mode() != "disable" {
            tls.roots()?;
            tls.identity()?;
        }
        Ok(tls)
    }

    fn mode(&self) -> &str {
        let default = if self.options.get("sslrootcert") == Some("system") { "verify-full" } else { "prefer" };
        self.options.get("sslmode").unwrap_or(default)
    }

    /// What to try in turn, if the server refuses the one before.
    pub fn attempts(&self) -> &'static [SslMode] {
        match self.mode() {
            "disable" => &[SslMode::Disable],
            // A certificate that fails the check that was asked for must not lead to no TLS at all.
            "allow" | "prefer" if self.options.get("sslrootcert").is_some() => &[SslMode::Prefer],
            "allow" | "prefer" => &[SslMode::Prefer, SslMode::Disable],
            _ => &[SslMode::Require],
        }
    }

    /// None for the system's roots.
    fn root_file(&self) -> Option<PathBuf> {
        self.options.file("sslrootcert", ".postgresql/root.crt").filter(|file| file != "system")
    }

    fn roots(&self) -> Result<Option<X509Store>, Failure> {
        let (roots, revoked) = (self.root_file(), self.options.file("sslcrl", ".postgresql/root.crl"));
        if roots.is_none() && revoked.is_none() {
            return Ok(None);
        }
        let mut store = X509StoreBuilder::new()?;
        match roots {
            Some(file) => certificates(&file)?.into_iter().try_for_each(|root| store.add_cert(root))?,
            None => store.set_default_paths()?,
        }
        if let Some(file) = revoked {
            let loaded = store.add_lookup(X509Lookup::file())?.load_crl_file(&file, SslFiletype::PEM);
            loaded.map_err(|error| unreadable(&file, &error))?;
            store.set_flags(X509VerifyFlags::CRL_CHECK | X509VerifyFlags::CRL_CHECK_ALL)?;
        }
        Ok(Some(store.build()))
    }

    fn identity(&self) -> Result<Option<Identity>, Failure> {
        let wanted = self.options.get("sslcertmode") != Some("disable");
        let Some(file) = self.options.file("sslcert", ".postgresql/postgresql.crt").filter(|_| wanted) else {
            return Ok(None);
        };
        let key_file =
            self.options.file("sslkey", ".postgresql/postgresql.key").ok_or("sslcert needs sslkey. Add it.")?;
        let bytes = std::fs::read(&key_file).map_err(|error| unreadable(&key_file, &error))?;
        let password = self.options.get("sslpassword").unwrap_or_default();
        let key = PKey::private_key_from_pem_passphrase(&bytes, password.as_bytes());
        Ok(Some((certificates(&file)?, key.map_err(|error| unreadable(&key_file, &error))?)))
    }

    fn connector(&self) -> Result<SslConnector, ErrorStack> {
        let version = |key: &str| {
            self.options.get(key).map(|version| match version {
                "TLSv1" => SslVersion::TLS1,
                "TLSv1.1" => SslVersion::TLS1_1,
                "TLSv1.2" => SslVersion::TLS1_2,
                _ => SslVersion::TLS1_3,
            })
        };
        let mut builder = SslConnector::builder(SslMethod::tls_client())?;
        builder.set_min_proto_version(version("ssl_min_protocol_version").or(Some(SslVersion::TLS1_2)))?;
        builder.set_max_proto_version(version("ssl_max_protocol_version"))?;
        set_postgresql_alpn(&mut builder)?;
        Ok(builder.build())
    }

    /// The files are read for each connection, so a renewed certificate needs no restart.
    fn configure(&self, host: &str) -> Result<ConnectConfiguration, Failure> {
        let mut session = self.connector.get_or_init(|| self.connector()).clone()?.configure()?;
        session.set_use_server_name_indication(self.options.get("sslsni") != Some("0"));
        session.set_verify_hostname(self.mode() == "verify-full");
        if self.mode().starts_with("verify") || self.root_file().is_some() || self.options.get("sslrootcert").is_some()
        {
            let host = host.to_owned();
            session
                .set_verify_callback(SslVerifyMode::PEER, move |passed, check| passed || names_address(check, &host));
        } else {
            session.set_verify(SslVerifyMode::NONE);
        }
        if let Some(roots) = self.roots()? {
            session.set_verify_cert_store(roots)?;
        }
        if let Some((chain, key)) = self.identity()? {
            session.set_certificate(&chain[0])?;
            chain.into_iter().skip(1).try_for_each(|issuer| session.add_chain_cert(issuer))?;
            session.set_private_key(&key)?;
        }
        Ok(session)
    }
}

/// Unlike OpenSSL, libpq takes an IP address as a DNS name or the common name, if the certificate lists no address.
fn names_address(check: &X509StoreContextRef, host: &str) -> bool {
    let Some(certificate) = check.current_cert().filter(|_| check.error().as_raw() == ADDRESS_MISMATCH) else {
        return false;
    };
    let alternatives = certificate.subject_alt_names();
    let alternatives = || alternatives.iter().flatten();
    let common_name = certificate.subject_name().entries_by_nid(Nid::COMMONNAME).next();
    alternatives().any(|name| name.dnsname() == Some(host))
        || (alternatives().all(|name| name.ipaddress().is_none())
            && common_name.is_some_and(|name| name.data().as_slice() == host.as_bytes()))
}

/// At least one.
fn certificates(file: &Path) -> Result<Vec<X509>, Failure> {
    let bytes = std::fs::read(file).map_err(|error| unreadable(file, &error))?;
    let found = X509::stack_from_pem(&bytes).ok().filter(|found| !found.is_empty());
    found.ok_or_else(|| unreadable(file, &"it holds no certificate"))
}

fn unreadable(file: &Path, cause: &dyn std::fmt::Display) -> Failure {
    format!("cannot read {}: {cause}. Name a readable PEM file.", file.display()).into()
}

pub(super) struct Handshake {
    tls: Tls,
    host: String,
}

impl MakeTlsConnect<Socket> for Tls {
    type Stream = TlsStream<Socket>;
    type TlsConnect = Handshake;
    type Error = Failure;

    fn make_tls_connect(&mut self, host: &str) -> Result<Handshake, Failure> {
        Ok(Handshake { tls: self.clone(), host: host.to_owned() })
    }
}

impl TlsConnect<Socket> for Handshake {
    type Stream = TlsStream<Socket>;
    type Error = Failure;
    type Future = BoxFuture<'static, Result<Self::Stream, Failure>>;

    fn connect(self, socket: Socket) -> Self::Future {
        Box::pin(async move { TlsConnector::new(self.tls.configure(&self.host)?, &self.host).connect(socket).await })
    }
}
