//! A read says what the last action started, and whether anything is moving.

use tapproof_driver::Primitive;
use tapproof_plan::Key;
use tapproof_screen::{Read, Screen, WorkKind};

use crate::phone::Phone;

fn going(screen: &Screen) -> Vec<&str> {
    screen.pending.iter().filter(|work| work.kind != WorkKind::Answer).map(|work| work.name.as_str()).collect()
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn work_that_a_tap_started_is_pending_until_it_ends() {
    let mut phone = Phone::start().await;
    for (script, name) in [
        ("fetch('/held?token=1', {method: 'POST'})", "POST /held"),
        ("fetch('/stream').then(reply => { say('Begun'); reply.json() })", "GET /stream"),
        ("x = new XMLHttpRequest; x.open('GET', '/held'); x.send()", "GET /held"),
    ] {
        phone.show(&format!("<button onclick=\"{script}\">Go</button>")).await;
        phone.tap("Go").await;
        assert_eq!(going(&phone.read().await), [name], "{script}");
        if name == "GET /stream" {
            phone.sees("Begun").await;
            tokio::time::sleep(std::time::Duration::from_millis(600)).await;
            assert_eq!(going(&phone.read().await), [name], "a body that is being read is still pending");
        }
        phone.site.release();
        phone.until(|screen| screen.pending.is_empty()).await;
    }

    phone.show("<form action=/held><input id=query></form>").await;
    phone.tap("query").await;
    phone.act(Primitive::Press { key: Key::Enter }).await;
    assert_eq!(going(&phone.read().await), ["page load"]);
    phone.until(|screen| screen.read == Read::Unavailable && going(screen) == ["page load"]).await;
    phone.site.release();
    phone.sees("Arrived").await;

    for script in [
        "fetch('/hit/unread')",
        "fetch('/held', {signal: AbortSignal.timeout(50)})",
        "navigator.sendBeacon('/held'); new EventSource('/held')",
        "setInterval(() => fetch('/hit/poll?at=' + Date.now()), 40)",
        "location.hash = 'next'",
        "location = URL.createObjectURL(new Blob(['x'], {type: 'application/zip'}))",
    ] {
        phone.show(&format!("<button onclick=\"{}\">Go</button>", script.replace("URL.", "window.URL."))).await;
        phone.tap("Go").await;
        phone.until(|screen| screen.pending.is_empty() && screen.read == Read::Available).await;
    }

    phone.show("<button onclick=w.postMessage(0)>Go</button><script>w = new Worker(URL.createObjectURL(new Blob([`onmessage = () => fetch('${origin}/held')`])))</script>").await;
    phone.tap("Go").await;
    phone.until(|screen| going(screen) == ["GET /held"]).await;
    phone.act(Primitive::Press { key: Key::Escape }).await;
    assert!(phone.read().await.pending[0].lingering, "the next action does not forget it");
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_screen_is_settled_only_when_nothing_moves() {
    let mut phone = Phone::start().await;
    let animated = |frame| format!("<style>@keyframes a {{ to {{ {frame} }} }}</style><p style='animation:a 99s'>Hi");
    assert!(!phone.show(&animated("margin-left:99px")).await.settled);
    phone.show(&animated("color:red")).await;
    phone.until(|screen| screen.settled).await;
    phone
        .show("<p id=p>Hi</p><script>n = 0; setInterval(() => p.style.marginLeft = n++ % 99 + 'px', 10)</script>")
        .await;
    phone.until(|screen| !screen.settled).await;
}
