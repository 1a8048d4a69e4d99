//! The client of an OmniParser server: `POST /parse/` and `GET /probe/`.

use std::{io::Cursor, sync::Arc, time::Duration};

use data_encoding::BASE64;
use image::{ImageFormat, Rgb, RgbImage, imageops};
use reqwest::{Client, RequestBuilder, StatusCode};
use serde::Deserialize;
use serde_json::{Value, json};
use tapproof_screen::text::quote;
use tapproof_types::{
    device::Diagnosis,
    error::{Code, Error},
    geometry::Rect,
};
use url::{Host, Url};

use crate::{Content, Found, VisionSettings, blocking, failed, http};

pub(crate) const NAME: &str = "omniparser";

pub(crate) struct Server {
    url: Url,
    client: Client,
}

#[derive(Deserialize)]
struct Reply {
    parsed_content_list: Vec<Value>,
}

#[derive(Deserialize)]
struct Item {
    bbox: [f64; 4],
    content: Option<String>,
    #[serde(default)]
    interactivity: bool,
    #[serde(rename = "type")]
    kind: String,
    source: Option<String>,
}

impl Server {
    pub(crate) fn new(settings: &VisionSettings) -> Result<Self, Error> {
        let bad = |message: &str| Error::new(Code::InvalidRequest, message);
        let url = Url::parse(settings.url.trim()).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
        let url = url.ok_or_else(|| bad("`vision.url` should be an address such as http://127.0.0.1:8000"))?;
        let written = settings.fingerprint.trim().replace(':', "").to_lowercase();
        let fingerprint = (!written.is_empty()).then(|| written.parse()).transpose();
        let fingerprint = fingerprint.map_err(|_| bad("`vision.fingerprint` should be a SHA-256, in 64 hex digits"))?;
        if fingerprint.is_some() && url.scheme() == "http" {
            return Err(bad("`vision.fingerprint` protects nothing unless `vision.url` starts with https://"));
        }
        let client = http::client(&url, fingerprint, settings.timeout);
        Ok(Self { client: client.map_err(|why| bad(&format!("`vision.url` cannot be used: {why}")))?, url })
    }

    /// `private` are parts of the frame, in its pixels, that the server must not see.
    pub(crate) async fn parse(&self, frame: &Arc<RgbImage>, private: Vec<Rect>) -> Result<Vec<Found>, Error> {
        let (whole, mut shown) = (Rect::new(0, 0, frame.width() as i32, frame.height() as i32), (**frame).clone());
        let encode = move || {
            for Rect { x, y, width, height } in private {
                let patch = RgbImage::from_pixel(width as u32 + 4, height as u32 + 4, Rgb([40; 3]));
                imageops::replace(&mut shown, &patch, i64::from(x) - 2, i64::from(y) - 2);
            }
            let mut png = Cursor::new(Vec::new());
            shown.write_to(&mut png, ImageFormat::Png).map(|()| json!({ "base64_image": BASE64.encode(png.get_ref()) }))
        };
        let body =
            blocking(encode).await?.map_err(|error| failed(format!("the picture cannot be encoded: {error}")))?;
        let reply = self.ask(self.client.post(self.route("parse")).json(&body)).await?;
        let Reply { parsed_content_list: items } = serde_json::from_slice(&reply)
            .map_err(|error| self.fault(&format!("its reply is not OmniParser's: {error}")))?;
        if items.len() > MOST_ITEMS {
            return Err(self.fault(&format!("its reply has more than {MOST_ITEMS} items")));
        }
        let found: Vec<Found> = items.iter().filter_map(|item| Item::deserialize(item).ok()?.found(whole)).collect();
        if found.is_empty() && !items.is_empty() {
            return Err(self.fault("no item of its reply has a usable box"));
        }
        Ok(found)
    }

    pub(crate) async fn doctor(&self) -> Diagnosis {
        let is_local = match self.url.host() {
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            name => name == Some(Host::Domain("localhost")),
        };
        let exposure = if is_local || self.url.scheme() == "https" { "" } else { "; screenshots reach it unencrypted" };
        let probed = self.ask(self.client.get(self.route("probe")).timeout(PROBING)).await.and_then(|reply| {
            let is_its = serde_json::from_slice::<Value>(&reply).is_ok_and(|reply| reply["message"].is_string());
            if is_its { Ok(()) } else { Err(self.fault("its reply is not OmniParser's")) }
        });
        match probed {
            Ok(()) => Diagnosis::ok(NAME, format!("ready at {}{exposure}", self.url.origin().ascii_serialization())),
            Err(error) => Diagnosis::problem(NAME, error.message, REMEDY),
        }
    }

    async fn ask(&self, request: RequestBuilder) -> Result<Vec<u8>, Error> {
        let (status, body) = http::fetch(request).await.map_err(|why| self.fault(&why))?;
        let said = || quote(String::from_utf8_lossy(&body[..body.len().min(1024)]).trim());
        match status {
            StatusCode::OK => Ok(body),
            StatusCode::INTERNAL_SERVER_ERROR => {
                Err(self.fault(&format!("it answered {status}, as it also does for a picture with no text in it")))
            }
            _ => Err(self.fault(&format!("it answered {status}: {}", said()))),
        }
    }

    /// Without the last slash, the server answers with a redirect.
    fn route(&self, name: &str) -> Url {
        let mut url = self.url.clone();
        url.set_path(&format!("{}/{name}/", self.url.path().trim_end_matches('/')));
        url
    }

    fn fault(&self, why: &str) -> Error {
        failed(format!("the OmniParser server at {} failed: {why}", self.url.origin().ascii_serialization()))
            .hint(REMEDY)
    }
}

impl Item {
    fn found(self, whole: Rect) -> Option<Found> {
        let [left, top, right, bottom] = self.bbox;
        let (across, down) = (|x: f64| x * f64::from(whole.width), |y: f64| y * f64::from(whole.height));
        let [left, top, right, bottom] =
            [across(left), down(top), across(right), down(bottom)].map(|at| at.round() as i32);
        let bounds = Rect::from_edges(left, top, right, bottom).intersect(whole);
        let is_usable = self.bbox.iter().all(|at| (-0.01..=1.01).contains(at)) && bounds.width.min(bounds.height) >= 3;
        let words: String = self.content.unwrap_or_default().trim().chars().take(LONGEST_CONTENT).collect();
        // Only what is known to come from OCR is text. Older servers give no `source`.
        let content = match (self.source.as_deref(), self.kind.as_str()) {
            _ if words.is_empty() => Content::Caption(words),
            (Some("box_ocr_content_ocr"), _) | (None, "text") => Content::Text(words),
            // The server joins whatever its OCR found inside a control's box, across lines and gaps.
            (Some("box_yolo_content_ocr"), _) => Content::Pieces(words),
            _ => Content::Caption(words),
        };
        let is_text = matches!(content, Content::Text(_));
        is_usable.then_some(Found { bounds, is_control: self.interactivity || !is_text, content })
    }
}

const MOST_ITEMS: usize = 2_000;
const LONGEST_CONTENT: usize = 1_000;
const PROBING: Duration = Duration::from_secs(10);
const REMEDY: &str =
    "start the server (`tapproof vision deploy` wakes one that it made), or clear `vision.url` to use tesseract";
