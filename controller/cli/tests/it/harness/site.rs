//! A web site on loopback: pages given by a test or read from a folder, a slow `/api`, and a record of `/hit`s.
//! `/private` asks for a login, and takes any, which it records as a hit.
//! It speaks HTTP, or HTTPS under a CA of its own.

use std::{
    collections::HashMap,
    fs,
    io::{BufRead, BufReader, Read, Write},
    net::TcpListener,
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::{
    ServerConfig, ServerConnection, StreamOwned,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};

use super::Lab;

#[derive(Clone)]
pub(crate) struct Site {
    pub(crate) port: u16,
    folder: Option<PathBuf>,
    /// With its CA, as PEM.
    tls: Option<(Arc<ServerConfig>, String)>,
    pages: Arc<Mutex<HashMap<String, String>>>,
    hits: Arc<Mutex<Vec<String>>>,
}

impl Site {
    /// It is served until the test's process ends.
    pub(crate) fn serve(folder: Option<PathBuf>) -> Self {
        Self::start(folder, None)
    }

    /// A browser reaches it only through the proxy of a lab that [trusts](Lab::trusting) it.
    pub(crate) fn serve_https(folder: Option<PathBuf>) -> Self {
        Self::serve_https_sending(folder, "")
    }

    /// It sends these certificates, given as PEM, after its own.
    pub(crate) fn serve_https_sending(folder: Option<PathBuf>, others: &str) -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, "a test's CA");
        let authority = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
        let (names, key) = (["127.0.0.1", "localhost"].map(str::to_owned), KeyPair::generate().unwrap());
        let certificate = CertificateParams::new(names).unwrap().signed_by(&key, &authority).unwrap();
        let others = CertificateDer::pem_slice_iter(others.as_bytes()).map(Result::unwrap);
        let chain = std::iter::once(certificate.der().clone()).chain(others).collect();
        let config = ServerConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()))
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(chain, PrivateKeyDer::Pkcs8(key.serialize_der().into()));
        Self::start(folder, Some((Arc::new(config.unwrap()), authority.pem())))
    }

    fn start(folder: Option<PathBuf>, tls: Option<(Arc<ServerConfig>, String)>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let site = Self {
            port: listener.local_addr().unwrap().port(),
            folder,
            tls,
            pages: Arc::default(),
            hits: Arc::default(),
        };
        let served = site.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let site = served.clone();
                std::thread::spawn(move || match site.tls.clone() {
                    Some((config, _)) => site.answer(StreamOwned::new(ServerConnection::new(config).ok()?, stream)),
                    None => site.answer(stream),
                });
            }
        });
        site
    }

    /// A third-party app, which the script of that name in `scripts/tools` fetches.
    pub(crate) fn fetched(name: &str) -> Self {
        Self::serve(Some(Self::tool(name)))
    }

    /// The folder of such an app.
    pub(crate) fn tool(name: &str) -> PathBuf {
        let folder = super::tools().join(name);
        assert!(folder.is_dir(), "{} is missing; scripts/test installs it", folder.display());
        folder
    }

    pub(crate) fn origin(&self) -> String {
        format!("{}://127.0.0.1:{}", if self.tls.is_some() { "https" } else { "http" }, self.port)
    }

    pub(crate) fn put(&self, path: &str, html: String) {
        self.pages.lock().insert(path.to_owned(), html);
    }

    pub(crate) fn hits(&self) -> Vec<String> {
        self.hits.lock().clone()
    }

    fn answer(&self, mut stream: impl Read + Write) -> Option<()> {
        let head: Vec<String> =
            BufReader::new(&mut stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let target = head.first()?.split(' ').nth(1)?;
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let value = |key: &str| query.split('&').find_map(|pair| pair.strip_prefix(key)?.strip_prefix('='));
        let file = || fs::read(self.folder.as_ref()?.join(path.strip_prefix('/')?)).ok();
        let login = head.iter().find_map(|line| line.strip_prefix("Authorization: "));
        self.hits.lock().extend(login.filter(|_| path == "/private").map(str::to_owned));
        let (status, body) = match path {
            "/private" if login.is_none() => {
                let challenge = "HTTP/1.1 401 -\r\nWWW-Authenticate: Basic realm=\"a\"\r\nContent-Length: 0\r\nConnection: close\r\n\r\n";
                return stream.write_all(challenge.as_bytes()).ok();
            }
            "/hit" => {
                self.hits.lock().push(value("name")?.to_owned());
                ("200", Vec::new())
            }
            "/api" => {
                std::thread::sleep(Duration::from_millis(value("ms")?.parse().ok()?));
                (value("status")?, b"{}".to_vec())
            }
            _ => {
                let page = self.pages.lock().get(path).map(|page| page.clone().into_bytes());
                page.or_else(file).map_or(("404", b"Not found".to_vec()), |body| ("200", body))
            }
        };
        let kind = match path.rsplit_once('.').map(|(_, ending)| ending) {
            Some("css") => "text/css",
            Some("svg") => "image/svg+xml",
            Some("js") => "text/javascript",
            Some("json") => "application/json",
            _ if path.starts_with("/api/") => "application/json",
            _ => "text/html",
        };
        let length = body.len();
        let head = format!(
            "HTTP/1.1 {status} -\r\nContent-Type: {kind}; charset=utf-8\r\nContent-Length: {length}\r\nCache-Control: no-store\r\nConnection: close\r\n\r\n"
        );
        stream.write_all(&[head.as_bytes(), &body].concat()).and_then(|()| stream.flush()).ok()
    }
}

impl Lab {
    /// Its proxy accepts the certificate of this HTTPS site.
    pub(crate) fn trusting(self, site: &Site) -> Self {
        self.write("site-ca.pem", &site.tls.as_ref().unwrap().1);
        self.set("proxy.extra_roots", serde_json::json!([self.path("site-ca.pem")]));
        self
    }
}
