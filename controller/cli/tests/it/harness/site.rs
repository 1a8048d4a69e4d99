//! A web site on loopback: pages given by a test or read from a folder, a slow `/api`, and a record of `/hit`s.

use std::{
    collections::HashMap,
    fs,
    io::{BufRead, BufReader, Write},
    net::{TcpListener, TcpStream},
    path::PathBuf,
    sync::{Arc, Mutex},
    time::Duration,
};

#[derive(Clone)]
pub(crate) struct Site {
    pub(crate) port: u16,
    folder: Option<PathBuf>,
    pages: Arc<Mutex<HashMap<String, String>>>,
    hits: Arc<Mutex<Vec<String>>>,
}

impl Site {
    /// It is served until the test's process ends.
    pub(crate) fn serve(folder: Option<PathBuf>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let site =
            Self { port: listener.local_addr().unwrap().port(), folder, pages: Arc::default(), hits: Arc::default() };
        let served = site.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let site = served.clone();
                std::thread::spawn(move || site.answer(stream));
            }
        });
        site
    }

    /// A third-party app, which the script of that name in `scripts/tools` fetches.
    pub(crate) fn fetched(name: &str) -> Self {
        let folder = super::tools().join(name);
        assert!(folder.is_dir(), "{} is missing; scripts/test installs it", folder.display());
        Self::serve(Some(folder))
    }

    pub(crate) fn origin(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    pub(crate) fn put(&self, path: &str, html: String) {
        self.pages.lock().unwrap().insert(path.to_owned(), html);
    }

    pub(crate) fn hits(&self) -> Vec<String> {
        self.hits.lock().unwrap().clone()
    }

    fn answer(&self, mut stream: TcpStream) -> Option<()> {
        let head: Vec<String> =
            BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let target = head.first()?.split(' ').nth(1)?;
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let value = |key: &str| query.split('&').find_map(|pair| pair.strip_prefix(key)?.strip_prefix('='));
        let file = || fs::read(self.folder.as_ref()?.join(path.strip_prefix('/')?)).ok();
        let (status, body) = match path {
            "/hit" => {
                self.hits.lock().unwrap().push(value("name")?.to_owned());
                ("200", Vec::new())
            }
            "/api" => {
                std::thread::sleep(Duration::from_millis(value("ms")?.parse().ok()?));
                (value("status")?, b"{}".to_vec())
            }
            _ => {
                let page = self.pages.lock().unwrap().get(path).map(|page| page.clone().into_bytes());
                page.or_else(file).map_or(("404", b"Not found".to_vec()), |body| ("200", body))
            }
        };
        let kind = match path.rsplit_once('.').map(|(_, ending)| ending) {
            Some("css") => "text/css",
            Some("js") => "text/javascript",
            _ => "text/html",
        };
        let length = body.len();
        let head = format!(
            "HTTP/1.1 {status} -\r\nContent-Type: {kind}; charset=utf-8\r\nContent-Length: {length}\r\nCache-Control: no-store\r\nConnection: close\r\n\r\n"
        );
        stream.write_all(&[head.as_bytes(), &body].concat()).ok()
    }
}
