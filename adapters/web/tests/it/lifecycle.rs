//! Starting, wiping, crashing, and what a lent browser may reach.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    time::Duration,
};

use tapproof_driver::{
    Primitive, Provider,
    conformance::{self, Check, DEMO_PAGE, Subject},
};
use tapproof_plan::Launch;
use tapproof_types::{device::DeviceStatus, error::Code};
use tapproof_web::{WebProvider, WebSettings};

use crate::phone::{Phone, Site, patient, refused};

fn script(folder: &Path, name: &str, lines: &str) -> PathBuf {
    let path = folder.join(name);
    fs::write(&path, format!("#!/bin/sh\n{lines}\n")).unwrap();
    fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
    path
}

/// The real browser, after these lines and with these further flags.
async fn wrapped(folder: &Path, lines: &str, flags: &str, settings: WebSettings) -> Phone {
    let real = tapproof_os::child::find_program(["chromium", "chromium-browser", "google-chrome"]).unwrap();
    let browser = script(folder, "browser", &format!("{lines}\nexec {} {flags} \"$@\"", real.display()));
    Phone::with(Site::start().await, WebSettings { browser, ..settings }, false).await
}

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
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let (_, message) = refused(phone.launch(&format!("http://{closed}/"), Launch::default()).await);
    assert!(message.contains("Connection refused"), "{message}");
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

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_tab_whose_renderer_died_before_its_set_up_is_replaced() {
    let folder = tempfile::tempdir().unwrap();
    let doomed = folder.path().join("doomed");
    // The first renderer lasts just long enough to be sent the set-up.
    let lines = format!("rm {} 2>/dev/null && sleep 1 && kill -9 $$\nexec \"$@\"", doomed.display());
    let flag = format!("--renderer-cmd-prefix={}", script(folder.path(), "renderer", &lines).display());
    let mut phone = wrapped(folder.path(), "", &flag, patient()).await;
    fs::write(&doomed, "").unwrap();
    phone.launch(&phone.site.page("Back"), Launch::default()).await.unwrap();
    let first = phone.read().await;
    phone.sees("Back").await;
    assert_eq!((doomed.exists(), first.crashes), (false, vec![]));
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_frozen_browser_is_no_fault_of_the_app_and_is_replaced_for_the_next_task() {
    use rustix::process::{Pid, Signal, kill_process};

    let folder = tempfile::tempdir().unwrap();
    let (id, settings) = (folder.path().join("id"), WebSettings { hang_timeout: Duration::from_secs(5), ..patient() });
    let mut phone = wrapped(folder.path(), &format!("echo $$ >{}", id.display()), "", settings).await;
    phone.show("Alive").await;
    let id = fs::read_to_string(id).unwrap().trim().parse().unwrap();
    kill_process(Pid::from_raw(id).unwrap(), Signal::STOP).unwrap();
    assert_eq!(phone.driver.observe().await.unwrap_err().code, Code::DeviceUnavailable);

    phone.driver.begin().await.unwrap();
    phone.launch(&phone.site.page("Back"), Launch::default()).await.unwrap();
    assert_eq!(phone.sees("Back").await.crashes, []);
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_browser_leaves_nothing_in_the_temporary_directory_however_it_ends() {
    // A socket's path must be short.
    let (folder, temporary) = (tempfile::tempdir().unwrap(), tempfile::tempdir_in("/tmp").unwrap());
    let lines = format!("export TMPDIR={}", temporary.path().display());
    let mut phone = wrapped(folder.path(), &lines, "", patient()).await;
    phone.show("Alive").await;
    // It is still running, so this is what a kill would leave.
    let entries = fs::read_dir(temporary.path()).unwrap().map(|entry| entry.unwrap().path());
    assert_eq!(entries.filter(|entry| entry.is_dir()).collect::<Vec<_>>(), [] as [PathBuf; 0]);
}
