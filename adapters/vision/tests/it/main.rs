//! The OmniParser client against a server on loopback that answers as OmniParser's source does.

#![expect(clippy::unwrap_used, reason = "a test's helpers fail by panicking too")]

mod server;

use std::{io::Cursor, time::Duration};

use image::{ImageFormat, Rgb, RgbImage};
use serde_json::{Value, json};
use tapproof_screen::{Element, Read, Role, Screen, mask::Masker, selector::Selector};
use tapproof_types::{
    error::{Code, Error},
    geometry::{Rect, Size},
};
use tapproof_vision::{Eye, Vision, VisionSettings, cloud::Allowed};

use self::server::Server;

fn settings(url: &str) -> VisionSettings {
    VisionSettings {
        tesseract: "/no/such/tesseract".into(),
        languages: Vec::new(),
        min_confidence: 70,
        url: url.into(),
        fingerprint: String::new(),
        timeout: Duration::from_secs(120),
    }
}

/// At twice the screen's scale.
fn picture(shade: u8) -> Vec<u8> {
    let mut png = Cursor::new(Vec::new());
    RgbImage::from_pixel(200, 400, Rgb([shade; 3])).write_to(&mut png, ImageFormat::Png).unwrap();
    png.into_inner()
}

fn bare() -> Screen {
    Screen { read: Read::Empty, size: Size { width: 100, height: 200 }, ..Screen::default() }
}

async fn read(settings: &VisionSettings) -> Result<Screen, Error> {
    Eye::default().read(&Vision::new(settings)?, picture(255), &bare(), &Masker::default()).await
}

fn item(kind: &str, source: &str, content: &str, bbox: [f64; 4]) -> Value {
    json!({ "type": kind, "bbox": bbox, "interactivity": kind == "icon", "content": content, "source": source })
}

fn reply(items: &[Value]) -> String {
    json!({ "som_image_base64": "iVBORw0KGgo=", "parsed_content_list": items, "latency": 0.8 }).to_string()
}

#[tokio::test]
async fn only_what_came_from_ocr_is_text_and_a_bad_box_is_dropped() {
    let items = [
        item("icon", "box_yolo_content_yolo", "A gear", [0.5, 0.5, 1.0004, 0.6]),
        item("icon", "box_yolo_content_ocr", "Log in ", [0.1, 0.3, 0.5, 0.4]),
        item("text", "box_ocr_content_ocr", "Welcome", [0.1, 0.1, 0.9, 0.2]),
        item("text", "box_of_a_later_version", "Guess", [0.1, 0.8, 0.9, 0.9]),
        item("text", "box_ocr_content_ocr", "In pixels", [10.0, 10.0, 90.0, 30.0]),
        item("text", "box_ocr_content_ocr", "Inverted", [0.9, 0.2, 0.1, 0.1]),
        json!([0.1, 0.1, 0.2, 0.2]),
    ];
    let server = Server::answering(200, &reply(&items)).await;
    let screen = read(&settings(&server.url)).await.unwrap();
    assert_eq!((screen.read, screen.parser.as_deref()), (Read::Available, Some("omniparser")));
    assert!(screen.elements.iter().all(Element::is_from_pixels));
    let seen: Vec<_> =
        screen.elements.iter().map(|it| (it.role, it.text.as_deref(), it.caption.as_deref(), it.bounds)).collect();
    let expected = [
        (Role::Text, Some("Welcome"), None, Rect::new(10, 20, 80, 20)),
        (Role::Button, None, None, Rect::new(10, 60, 40, 20)),
        (Role::Button, None, Some("A gear"), Rect::new(50, 100, 50, 20)),
        (Role::Button, None, Some("Guess"), Rect::new(10, 160, 80, 20)),
    ];
    assert_eq!(seen, expected);
    assert_eq!(screen.elements[1].label.as_deref(), Some("Log in"));
    assert_eq!(server.pictures()[0].dimensions(), (200, 400));
}

#[tokio::test]
async fn a_failure_is_an_error_and_only_an_empty_list_is_an_empty_screen() {
    let useless = reply(&[item("text", "box_ocr_content_ocr", "In pixels", [10.0, 10.0, 90.0, 30.0])]);
    for (status, body, says) in [
        (500, "Internal Server Error", "a picture with no text"),
        (422, r#"{"detail":[{"type":"missing","loc":["body","base64_image"]}]}"#, "base64_image"),
        (307, "", "307"),
        (200, "<html>Sign in to the network</html>", "not OmniParser's"),
        (200, r#"{"latency":0.1}"#, "parsed_content_list"),
        (200, &useless, "usable box"),
    ] {
        let server = Server::answering(status, body).await;
        let error = read(&settings(&server.url)).await.unwrap_err();
        assert!(error.code == Code::EvidenceUnavailable && error.message.contains(says), "{error}");
        assert_eq!(server.pictures().len(), 1, "the picture is not sent on after a redirect");
    }
    let server = Server::answering(200, &reply(&[])).await;
    assert_eq!(read(&settings(&server.url)).await.unwrap().read, Read::Empty);

    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://ann:sesame@{}", silent.local_addr().unwrap());
    let error = read(&VisionSettings { timeout: Duration::from_millis(50), ..settings(&url) }).await.unwrap_err();
    assert!(error.message.contains("in time") && !error.message.contains("sesame"), "{error}");
}

#[tokio::test]
async fn an_unchanged_frame_is_not_parsed_twice_and_a_changed_one_keeps_its_keys() {
    let server =
        Server::answering(200, &reply(&[item("text", "box_ocr_content_ocr", "Go", [0.1, 0.1, 0.9, 0.2])])).await;
    let (vision, mut eye) = (Vision::new(&settings(&server.url)).unwrap(), Eye::default());
    for (shade, parses) in [(255, 1), (255, 1), (250, 2)] {
        let screen = eye.read(&vision, picture(shade), &bare(), &Masker::default()).await.unwrap();
        assert_eq!((screen.elements[0].key.as_deref(), server.pictures().len()), (Some("px1"), parses));
    }
}

#[tokio::test]
async fn what_the_tree_masks_is_painted_out_and_nothing_is_sent_unsearched() {
    let server = Server::answering(200, &reply(&[])).await;
    let vision = Vision::new(&settings(&server.url)).unwrap();
    let password =
        Element { value: Some("•••".into()), ..Element::new(Role::SecureTextField, Rect::new(0, 50, 100, 20)) };
    let screen = Screen { read: Read::Available, elements: vec![password], ..bare() };
    Eye::default().read(&vision, picture(255), &screen, &Masker::default()).await.unwrap();
    assert_eq!([120, 300].map(|y| server.pictures()[0].get_pixel(100, y).0[0]), [40, 255]);

    let mut masker = Masker::default();
    masker.begin(vec![Selector::text("Balance")]);
    let error = Eye::default().read(&vision, picture(255), &screen, &masker).await.unwrap_err();
    assert!(error.message.contains("no picture is sent until tesseract"), "{error}");
    assert_eq!(server.pictures().len(), 1);
}

#[tokio::test]
async fn a_picture_with_more_lines_than_are_searched_for_secrets_is_not_sent() {
    let server = Server::answering(200, &reply(&[])).await;
    let tesseract = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it/tesseract").to_owned();
    let vision = Vision::new(&VisionSettings { tesseract, ..settings(&server.url) }).unwrap();
    let mut masker = Masker::default();
    masker.begin(vec![Selector::text("Balance")]);
    for (marks, parser) in [(300, "omniparser"), (301, "tesseract")] {
        let is_ink =
            |x: u32, y: u32| [x, y].iter().all(|at| (10..20).contains(&(at % 30))) && y / 30 * 13 + x / 30 < marks;
        let frame = RgbImage::from_fn(390, 780, |x, y| Rgb([if is_ink(x, y) { 0u8 } else { 255 }; 3]));
        let mut png = Cursor::new(Vec::new());
        frame.write_to(&mut png, ImageFormat::Png).unwrap();
        let screen = Eye::default().read(&vision, png.into_inner(), &bare(), &masker).await.unwrap();
        assert_eq!((screen.parser.as_deref(), server.pictures().len()), (Some(parser), 1));
    }
}

#[tokio::test]
async fn a_picture_goes_only_to_the_certificate_that_was_pinned() {
    let (server, fingerprint) = Server::with_tls(&reply(&[])).await;
    let pinned = |fingerprint: &str| VisionSettings { fingerprint: fingerprint.into(), ..settings(&server.url) };
    assert!(read(&pinned(&"0".repeat(64))).await.unwrap_err().message.contains("vision.fingerprint"));
    read(&pinned("")).await.unwrap_err();
    assert_eq!(server.pictures().len(), 0);
    read(&pinned(&fingerprint.to_uppercase())).await.unwrap();
    assert_eq!(server.pictures().len(), 1);

    let checks = Vision::new(&pinned(&fingerprint)).unwrap().doctor().await;
    assert_eq!(
        Vec::from_iter(checks.iter().map(|it| (&*it.name, it.ok))),
        [("tesseract", false), ("omniparser", true)]
    );
}

#[test]
fn settings_that_cannot_work_are_refused_by_name() {
    for (url, fingerprint, says) in [
        ("localhost:8000", "", "`vision.url` should be"),
        ("https://127.0.0.1", "abc", "64 hex digits"),
        ("http://127.0.0.1", &"0".repeat(64), "protects nothing"),
    ] {
        let error = Vision::new(&VisionSettings { fingerprint: fingerprint.into(), ..settings(url) }).err().unwrap();
        assert!(error.message.contains(says), "{error}");
    }
    assert_eq!(Vision::new(&settings("")).unwrap().require().unwrap_err().code, Code::UnsupportedAction);
}

#[tokio::test]
async fn only_a_small_public_block_is_admitted() {
    assert_eq!("203.0.113.7/24".parse::<Allowed>().unwrap().to_string(), "203.0.113.0/24");
    for refused in ["0.0.0.0/0", "203.0.113.7/16", "192.168.1.4", "203.0.113.7/33", "::1", ""] {
        refused.parse::<Allowed>().unwrap_err();
    }
    let look_up = async |said| Allowed::look_up(&Server::answering(200, said).await.url).await;
    assert_eq!(look_up("203.0.113.7\n").await.unwrap().to_string(), "203.0.113.7/32");
    look_up("203.0.113.7/24").await.unwrap_err();
}
