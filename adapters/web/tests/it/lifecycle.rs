//! Starting, wiping, crashing, and what a lent browser may reach.

use std::time::Duration;

use tapproof_driver::{
    Primitive, Provider,
    conformance::{self, Check, DEMO_PAGE, Subject},
};
use tapproof_model::{device::DeviceStatus, error::Code, plan::Launch};
use tapproof_web::{WebProvider, WebSettings};

use crate::phone::{Phone, Site, patient, refused};

#[tokio::test]
async fn a_missing_browser_is_listed_with_the_remedy() {
    let settings = WebSettings { browser: "/no/such/chromium".into(), devices: 2, ..WebSettings::default() };
    let devices = WebProvider::new(settings, "unused".into(), false).devices().await;
    assert_eq!(devices.iter().map(|device| device.id.as_str()).collect::<Vec<_>>(), ["web-1", "web-2"]);
    assert_eq!(devices[0].status, DeviceStatus::Unavailable);
    assert!(devices[0].note.as_ref().unwrap().contains("install Chromium"));
}

#[tokio::test]
async fn with_no_devices_doctor_looks_for_no_browser() {
    let settings = WebSettings { browser: "/no/such/chromium".into(), devices: 0, ..WebSettings::default() };
    assert!(WebProvider::new(settings, "unused".into(), false).doctor().await.is_empty());
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn the_driver_conforms() {
    let mut phone = Phone::start().await;
    let subject = Subject::demo(phone.site.raw(DEMO_PAGE).parse().unwrap());
    let checks = conformance::run(&mut *phone.driver, &subject).await;
    assert!(!checks.iter().any(Check::failed), "{checks:#?}");
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn launch_keeps_storage_until_it_is_cleared() {
    let mut phone = Phone::start().await;
    let url = phone.site.page(
        "<script>document.cookie = 'n=' + (localStorage.n = (localStorage.n ?? '') + 'i');
        say(document.cookie + ' ' + navigator.language + ' ' + 1.5.toLocaleString()); console.warn('Low', 3); oops()</script>",
    );
    let english = Launch { locale: Some("en-GB".to_owned()), ..Launch::default() };
    for (options, shown) in [
        (english.clone(), "n=i en-GB 1.5"),
        (Launch { locale: Some("de-DE".to_owned()), ..Launch::default() }, "n=ii de-DE 1,5"),
        (Launch { resume: true, ..Launch::default() }, "n=ii de-DE 1,5"),
        (Launch { clear_state: true, ..english }, "n=i en-GB 1.5"),
    ] {
        phone.launch(&url, options).await.unwrap();
        phone.sees(shown).await;
    }
    let logs = phone.driver.logs(2).await.unwrap();
    assert_eq!((logs[0].level.as_str(), logs[0].message.as_str()), ("warn", "Low 3"));
    assert!(logs[1].message.contains("oops is not defined"), "{logs:?}");

    let missing = format!("{}/missing", phone.site.origin());
    assert_eq!(refused(phone.launch(&missing, Launch::default()).await).0, Code::AppNotFound);
    let app = phone.until(|screen| screen.pending.is_empty() && screen.app.is_some()).await.app.unwrap().app_id;
    assert_ne!(app.as_str(), phone.site.origin(), "the browser's error page is not the app");
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_page_that_is_slow_to_start_has_not_hung() {
    let settings = WebSettings { hang_timeout: Duration::from_secs(2), ..WebSettings::default() };
    let mut phone = Phone::with(Site::start().await, settings, false).await;
    let page = phone.site.page("<script>for (const end = Date.now() + 9000; Date.now() < end; );</script>Ready");
    phone.launch(&page, Launch::default()).await.unwrap();
    let screen = phone.until(|screen| !screen.crashes.is_empty() || !screen.elements.is_empty()).await;
    assert_eq!(screen.crashes, []);
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_hung_page_is_a_crash_and_can_be_launched_again() {
    let settings = WebSettings { hang_timeout: Duration::from_secs(4), ..WebSettings::default() };
    let mut phone = Phone::with(Site::start().await, settings, false).await;
    phone.show("<button onclick='for (;;);'>Spin</button>").await;
    phone.tap("Spin").await;
    let crashes = phone.read().await.crashes;
    assert!(crashes[0].hang && crashes[0].app_id.as_str() == phone.site.origin());
    phone.launch(&phone.site.page("Back"), Launch::default()).await.unwrap();
    phone.sees("Back").await;
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_lent_browser_reaches_only_listed_private_origins() {
    let (site, other) = (Site::start().await, Site::start().await);
    let settings = WebSettings { private_origins: vec![site.origin()], ..patient() };
    let mut phone = Phone::with(site, settings, true).await;
    let (own, unlisted) = (phone.site.port, other.port);
    phone
        .show(&format!(
            "<script>const get = url => fetch(url, {{mode: 'no-cors'}});
            Promise.allSettled([
                get('/hit/own'), get('http://127.0.0.1:{unlisted}/hit/fetch'), get('http://localhost:{own}/hit/name'),
                get('/go?to=http://127.0.0.1:{unlisted}/hit/redirect'),
                new Promise(done => new WebSocket('ws://127.0.0.1:{unlisted}/hit/socket').onclose = done),
            ]).then(() => say('Done'))</script>"
        ))
        .await;
    phone.sees("Done").await;
    let (code, message) = refused(phone.launch(&format!("{}/hit/page", other.origin()), Launch::default()).await);
    assert!(code == Code::PolicyDenied && message.contains(&unlisted.to_string()), "{message}");
    assert_eq!((phone.site.hits(), other.hits()), (vec!["own".to_owned()], vec![]));

    let file = tempfile::NamedTempFile::new().unwrap();
    for url in [format!("file://{}", file.path().display()), "chrome://version".to_owned()] {
        assert_eq!(refused(phone.driver.perform(&Primitive::OpenUrl { url }).await).0, Code::PolicyDenied);
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_dead_renderer_is_a_crash_and_can_be_launched_again() {
    use rustix::process::{Pid, Signal, kill_process};

    let mut phone = Phone::start().await;
    phone.show("Alive").await;
    // This browser's renderers are the only ones that name its private profile.
    let profile = format!("--user-data-dir={}/", phone.scratch.path().display());
    for process in std::fs::read_dir("/proc").unwrap().flatten() {
        let line = std::fs::read_to_string(process.path().join("cmdline")).unwrap_or_default();
        if line.contains("--type=renderer") && line.contains(&profile) {
            let id = process.file_name().to_str().and_then(|id| Pid::from_raw(id.parse().ok()?)).unwrap();
            let _ = kill_process(id, Signal::KILL);
        }
    }
    let crashes = phone.until(|screen| !screen.crashes.is_empty()).await.crashes;
    assert!(!crashes[0].hang && crashes[0].app_id.as_str() == phone.site.origin());
    phone.launch(&phone.site.page("Back"), Launch::default()).await.unwrap();
    phone.sees("Back").await;
}
