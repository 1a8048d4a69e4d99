//! The node's certificate authority, and the certificates that it makes for the hosts that rules name.

use std::{collections::HashMap, fs, io, path::Path, sync::Arc};

use jiff::{SignedDuration, Timestamp, tz::TimeZone};
use parking_lot::Mutex;
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use rustls::{
    ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use tapproof_os::files::{Durability, create_private_folder, replace_file};
use tapproof_types::{
    error::{Code, Error},
    ids::Digest,
};

use crate::cryptography;

pub(crate) struct Authority {
    pub pem: String,
    issuer: Issuer<'static, KeyPair>,
    hosts: Mutex<HashMap<Guise, Arc<ServerConfig>>>,
}

/// A host, and the key to pose as it with if the device asks for one.
type Guise = (String, Option<Vec<u8>>);

type Failure = Box<dyn std::error::Error + Send + Sync>;

impl Authority {
    pub(crate) fn open(dir: &Path) -> Result<Self, Error> {
        let file = dir.join(FILE);
        let saved = match fs::read_to_string(&file) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => create(dir),
            read => read.map_err(Failure::from),
        };
        saved.and_then(|saved| Self::parse(&saved)).map_err(|error| {
            Error::new(Code::Internal, format!("cannot use the proxy's CA in {}: {error}", file.display()))
                .hint("delete the file to have a new one made; each device must then trust that one")
        })
    }

    fn parse(saved: &str) -> Result<Self, Failure> {
        let start = saved.find("-----BEGIN CERTIFICATE").ok_or("it has no certificate")?;
        let (key, certificate) = (KeyPair::from_pem(&saved[..start])?, &saved.as_bytes()[start..]);
        CertificateDer::from_pem_slice(certificate)?;
        let issuer = Issuer::new(own_params(&key), key);
        Ok(Self { pem: saved[start..].to_owned(), issuer, hosts: Mutex::default() })
    }

    /// How to answer a handshake as this host, with this key or else a new one.
    pub(crate) fn posing_as(&self, host: &str, key: Option<Vec<u8>>) -> Result<Arc<ServerConfig>, Failure> {
        let guise = (host.to_owned(), key);
        if let Some(known) = self.hosts.lock().get(&guise) {
            return Ok(Arc::clone(known));
        }
        // Apple refuses a server certificate that lasts longer than 398 days.
        let mut params = lasting(CertificateParams::new([host.trim_matches(['[', ']']).to_owned()])?, 390);
        params.distinguished_name = named("tapproof proxy");
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        params.use_authority_key_identifier_extension = true;
        let key = guise.1.as_deref().map_or_else(KeyPair::generate, KeyPair::try_from)?;
        let chain = vec![params.signed_by(&key, &self.issuer)?.der().clone()];
        let mut config = ServerConfig::builder_with_provider(cryptography())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, PrivateKeyDer::Pkcs8(key.serialize_der().into()))?;
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        let mut hosts = self.hosts.lock();
        if hosts.len() >= REMEMBERED_HOSTS {
            hosts.clear();
        }
        Ok(Arc::clone(hosts.entry(guise).or_insert(Arc::new(config))))
    }
}

/// The key and the certificate are one file, so that a crash cannot leave one without the other.
fn create(dir: &Path) -> Result<String, Failure> {
    let key = KeyPair::generate()?;
    let saved = key.serialize_pem() + &own_params(&key).self_signed(&key)?.pem();
    create_private_folder(dir)?;
    replace_file(&dir.join(FILE), saved.as_bytes(), Durability::Content)?;
    Ok(saved)
}

/// The name follows from the key, so it tells nodes apart in a phone's settings and need not be read back.
fn own_params(key: &KeyPair) -> CertificateParams {
    let mut params = lasting(CertificateParams::default(), 3650);
    params.distinguished_name = named(&format!("tapproof node {}", &Digest::of(key.public_key_raw()).as_str()[..8]));
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
    params
}

fn named(name: &str) -> DistinguishedName {
    let mut names = DistinguishedName::new();
    names.push(DnType::CommonName, name);
    names
}

/// From two days ago, for a phone whose clock is behind.
fn lasting(mut params: CertificateParams, days: i64) -> CertificateParams {
    let day = |from_now: i64| {
        let date = TimeZone::UTC.to_datetime(Timestamp::now() + SignedDuration::from_hours(24 * from_now));
        rcgen::date_time_ymd(date.year().into(), date.month().unsigned_abs(), date.day().unsigned_abs())
    };
    (params.not_before, params.not_after) = (day(-2), day(days));
    params
}

const FILE: &str = "authority.pem";
const REMEMBERED_HOSTS: usize = 1024;
