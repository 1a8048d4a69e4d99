//! Dialogs, permission prompts and new tabs.

use tapproof_driver::Primitive;
use tapproof_plan::{Answer, Key};
use tapproof_screen::Visibility;

use crate::phone::{Phone, named, shows};

#[tokio::test]
#[ignore = "needs Chromium"]
async fn dialogs_are_elements_and_tabs_are_followed() {
    let mut phone = Phone::start().await;
    phone.show("<button onclick=\"say(confirm('Sure?') + ' ' + prompt('Name?', 'A'))\">Ask</button>").await;
    phone.tap("Ask").await;
    let screen = phone.read().await;
    assert!(shows(&screen, "Sure?") && named(&screen, "Ask").visibility == Visibility::Covered);
    assert!(phone.driver.screenshot().await.unwrap().starts_with(&[0xff, 0xd8]));
    phone.tap("Cancel").await;
    phone.sees("Name?").await;
    phone.type_text("da").await;
    phone.tap("OK").await;
    phone.sees("false Ada").await;

    let next = phone.site.page("<script>alert('Hello')</script>Next");
    phone
        .show(&format!("<a href={next}>Leave</a><script>onbeforeunload = event => event.preventDefault()</script>"))
        .await;
    phone.tap("Leave").await;
    phone.tap("Cancel").await;
    phone.until(|screen| shows(screen, "Leave") && screen.pending.is_empty()).await;
    phone.tap("Leave").await;
    phone.tap("OK").await;
    phone.sees("Hello").await;
    phone.tap("OK").await;
    phone.sees("Next").await;

    let bank =
        phone.site.foreign_page("<button onclick=\"opener.postMessage('Paid', '*'); window.close()\">Confirm</button>");
    let shop = format!("<button onclick=\"window.open('{bank}')\">Pay</button><a href={bank} target=_blank>Help</a>");
    phone.show(&format!("{shop}<script>onmessage = event => say(event.data)</script>")).await;
    phone.tap("Pay").await;
    let screen = phone.until(|screen| shows(screen, "Confirm") && screen.pending.is_empty()).await;
    assert!(screen.app.as_ref().unwrap().app_id.as_str().starts_with("http://localhost:"));
    phone.tap("Confirm").await;
    phone.sees("Paid").await;
    phone.tap("Help").await;
    phone.sees("Confirm").await;
    phone.act(Primitive::Press { key: Key::Back }).await;
    phone.sees("Paid").await;
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_permission_request_waits_for_its_answer() {
    let mut phone = Phone::start().await;
    let locate = "navigator.geolocation.getCurrentPosition(place => say(place.coords.latitude), () => say('No'))";
    let film = "navigator.mediaDevices.getUserMedia({video: true}).then(() => say('Filming'), () => say('No'))";
    for (script, answer, outcome) in [
        (locate, Answer::Allow, "47.5"),
        (locate, Answer::Deny, "No"),
        ("Notification.requestPermission().then(say)", Answer::Allow, "granted"),
        (film, Answer::Allow, "Filming"),
        (film, Answer::Deny, "No"),
    ] {
        phone.driver.tidy().await.unwrap();
        phone.act(Primitive::SetLocation { latitude: 47.5, longitude: 8.5 }).await;
        phone.show(&format!("<button onclick=\"{script}\">Ask</button>")).await;
        phone.tap("Ask").await;
        assert!(!shows(&phone.until(|screen| screen.permission_prompt).await, outcome));
        phone.act(Primitive::AnswerPrompt { answer }).await;
        assert!(!phone.sees(outcome).await.permission_prompt);
    }
    let app = phone.site.origin().parse().unwrap();
    phone.act(Primitive::SetPermission { app, permission: "location".to_owned(), granted: true }).await;
    phone.show(&format!("<script>{locate}</script>")).await;
    phone.sees("47.5").await;
}
