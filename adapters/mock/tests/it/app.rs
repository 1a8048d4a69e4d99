//! The phone and its app when they behave.

use tapproof_driver::{Primitive, Undelivered};
use tapproof_mock::{APP_ID, MockSettings, OMNIPILOT_APP_ID, PASSWORD};
use tapproof_plan::{Answer, BuildKind, Key, Launch, Orientation};
use tapproof_screen::{Read, Screen, Visibility};
use tapproof_types::{
    error::Code,
    geometry::{Point, Rect},
    ids::Digest,
};

use crate::{Bench, ms, tap_at};

fn outline(screen: &Screen) -> Vec<String> {
    let line = |element: &tapproof_screen::Element| {
        let Rect { x, y, width, height } = element.bounds;
        let (id, name) = (element.identifier.as_deref().unwrap(), element.name().unwrap());
        format!("{id} {} {name} {x},{y},{width},{height}", element.role)
    };
    screen.elements.iter().map(line).collect()
}

#[tokio::test]
async fn omnipilots_screens_keep_their_ids_bounds_and_order() {
    let mut bench = Bench::with(MockSettings::default()).await;
    let blank = bench.read().await;
    assert_eq!((blank.read, blank.elements.len(), blank.app), (Read::Empty, 0, None));

    bench.perform(Primitive::Launch { app: OMNIPILOT_APP_ID.parse().unwrap(), options: Launch::default() }).await;
    let home = bench.read().await;
    assert_eq!(
        outline(&home)[..3],
        [
            "home.title heading OmniPilot Demo 40,90,310,48",
            "home.settings button Settings 40,220,310,64",
            "home.about button About 40,320,310,64",
        ]
    );
    let front = home.app.unwrap();
    assert_eq!((front.app_id.as_str(), front.activity.as_deref()), (OMNIPILOT_APP_ID, Some(".HomeActivity")));
    assert!(home.settled);

    let (low, high) = (Point { x: 195, y: 700 }, Point { x: 195, y: 200 });
    bench.perform(Primitive::Swipe { from: low, to: high, duration: ms(100) }).await;
    assert_eq!(
        outline(&bench.read().await),
        [
            "settings.back button Back 20,48,96,48",
            "settings.title heading Settings 40,120,310,48",
            "settings.dark_mode switch Dark mode 40,220,310,64",
            "settings.search text_field Search settings 40,330,310,56",
            "settings.dark_mode.state text Dark mode is Off 40,420,310,40",
        ]
    );
    bench.perform(Primitive::Swipe { from: high, to: low, duration: ms(100) }).await;
    bench.tap("home.about").await;
    assert_eq!(bench.text("about.title"), "About OmniPilot");
}

#[tokio::test]
async fn a_launch_starts_clean_unless_it_resumes() {
    let mut bench = Bench::at("settings").await;
    bench.tap("settings.dark_mode").await;
    bench.perform(Primitive::Press { key: Key::Home }).await;
    assert_ne!(bench.read().await.app.unwrap().app_id.as_str(), APP_ID);
    bench.open("settings", Launch { resume: true, ..Launch::default() }).await;
    assert_eq!(bench.find("settings.dark_mode").unwrap().value.unwrap(), "On");
    bench.open("settings", Launch::default()).await;
    assert_eq!(bench.text("settings.dark_mode.state"), "Dark mode is Off");
}

#[tokio::test]
async fn every_touch_of_a_tap_counts_and_typing_needs_a_field() {
    let mut bench = Bench::at("pay").await;
    bench.perform(Primitive::Tap { point: bench.centre("pay.button"), times: 3, hold: None, key: None }).await;
    assert_eq!((bench.phone.payments(), bench.phone.taps_on("pay.button")), (3, 3));
    assert_eq!(bench.driver.logs(1).await.unwrap()[0].message, "payment 3 taken");
    let typed = bench.driver.perform(&Primitive::Type { text: "a".to_owned() }).await;
    assert!(matches!(typed, Err(Undelivered::NotSent(_))));
}

#[tokio::test]
async fn a_login_works_and_no_typed_text_reaches_the_record_file() {
    let folder = tempfile::tempdir().unwrap();
    let mut bench = Bench::with(MockSettings { record_dir: folder.path().join("new"), ..Default::default() }).await;
    bench.open("home", Launch::default()).await;
    bench.tap("home.login").await;
    bench.fill("login.user", "Ada").await;
    bench.fill("login.password", &format!("{PASSWORD}!")).await;
    bench.tap("login.submit").await;
    assert_eq!(bench.text("login.error"), "Wrong password");
    bench.perform(Primitive::Press { key: Key::Delete }).await;
    bench.perform(Primitive::Press { key: Key::Enter }).await;
    assert_eq!(bench.text("login.welcome"), "Welcome, Ada");
    assert_eq!(bench.find("login.password").unwrap().value.unwrap(), "•".repeat(PASSWORD.len()));

    let file = std::fs::read_to_string(folder.path().join("new/mock-device-1.jsonl")).unwrap();
    assert_eq!(file.lines().count(), bench.phone.record().len());
    assert!(file.contains(r#"{"step":"tap","hits":["login.submit"]"#));
    assert!(!file.contains(PASSWORD) && !file.contains("Ada"));
}

#[tokio::test]
async fn typing_follows_the_focus_through_six_boxes() {
    let mut bench = Bench::at("code").await;
    bench.fill("code.box1", "1234567").await;
    assert_eq!(bench.text("code.result"), "Code 123456 entered");
    assert_eq!(bench.phone.field("code.box2").unwrap(), "2");
}

#[tokio::test]
async fn the_keyboard_takes_the_taps_that_fall_on_it() {
    let mut bench = Bench::at("form").await;
    bench.tap("form.note").await;
    assert_eq!(bench.find("form.send").unwrap().visibility, Visibility::Covered);
    bench.tap("form.save").await;
    bench.perform(tap_at(Point { x: 195, y: 530 })).await;
    assert_eq!(bench.phone.taps(), ["form.note", "keyboard", "form.save"]);
    assert_eq!(bench.text("form.result"), "Draft saved");
}

#[tokio::test]
async fn the_camera_prompt_speaks_the_locale_and_its_answer_is_remembered() {
    let mut bench = Bench::at("home").await;
    bench.open("camera", Launch { locale: Some("de-DE".to_owned()), ..Launch::default() }).await;
    bench.tap("camera.open").await;
    assert!(bench.read().await.permission_prompt);
    assert_eq!(bench.text("prompt.allow"), "Zulassen");
    bench.perform(Primitive::AnswerPrompt { answer: Answer::Allow }).await;

    bench.open("camera", Launch::default()).await;
    bench.tap("camera.open").await;
    assert!(!bench.read().await.permission_prompt);
    assert_eq!(bench.text("camera.state"), "Access is granted");

    let app = APP_ID.parse().unwrap();
    bench.perform(Primitive::SetPermission { app, permission: "camera".to_owned(), granted: false }).await;
    assert_eq!(bench.text("camera.state"), "Access is denied");
    bench.open("camera", Launch { clear_state: true, ..Launch::default() }).await;
    assert_eq!(bench.text("camera.state"), "Access is undecided");
}

#[tokio::test(start_paused = true)]
async fn a_toast_is_told_once_and_a_snackbar_stays_a_second() {
    let mut bench = Bench::at("more").await;
    bench.tap("more.toast").await;
    assert_eq!(bench.read().await.toasts, ["Link copied"]);
    assert!(bench.read().await.toasts.is_empty());
    bench.tap("more.snackbar").await;
    assert_eq!(bench.text("more.notice"), "Message archived");
    tokio::time::advance(ms(1000)).await;
    assert!(bench.find("more.notice").is_none());
}

#[tokio::test]
async fn the_list_recycles_its_rows_and_deletes_the_one_that_is_tapped() {
    let mut bench = Bench::at("list").await;
    let scroll = Primitive::Scroll { from: Point { x: 100, y: 800 }, to: Point { x: 100, y: 300 } };
    bench.perform(scroll.clone()).await;
    assert_eq!(bench.text("list.name"), "Row 11");
    bench.tap("list.delete").await;
    assert_eq!((bench.text("list.name"), bench.text("list.count")), ("Row 12".into(), "1999 left".into()));
    while bench.find("list.rows").unwrap().scroll.unwrap().down.unwrap() {
        bench.perform(scroll.clone()).await;
    }
    let elements = bench.read().await.elements;
    assert!(elements.len() < 60);
    assert_eq!(elements[elements.len() - 2].name(), Some("Row 2000"));
}

#[tokio::test]
async fn a_slider_is_set_directly_and_a_picker_through_its_list() {
    let mut bench = Bench::at("controls").await;
    let select =
        |id, value: &str| Primitive::Select { element: Box::new(bench.find(id).unwrap()), value: value.into() };
    let (slider, picker) = (select("controls.volume", "80"), select("controls.size", "Large"));
    bench.perform(slider).await;
    assert_eq!(bench.text("controls.volume.state"), "Volume is 80");
    let refused = bench.driver.perform(&picker).await;
    assert!(matches!(refused, Err(Undelivered::NotSent(error)) if error.code == Code::UnsupportedAction));
    bench.tap("controls.size").await;
    let large = bench.read().await.elements.into_iter().find(|element| element.name() == Some("Large")).unwrap();
    bench.perform(tap_at(large.bounds.centre())).await;
    assert_eq!(bench.text("controls.size.state"), "Size is Large");
}

#[tokio::test]
async fn a_drag_and_a_pinch_reach_their_targets_on_a_turned_screen() {
    let mut bench = Bench::at("gestures").await;
    bench.perform(Primitive::SetOrientation { orientation: Orientation::Landscape }).await;
    let (from, to) = (bench.centre("gestures.card"), bench.centre("gestures.basket"));
    bench.perform(Primitive::Drag { from, to, duration: ms(100) }).await;
    let area = bench.find("gestures.photo").unwrap().bounds;
    bench.perform(Primitive::Pinch { area, scale: 2.0, duration: ms(100) }).await;
    assert_eq!(bench.text("gestures.result"), "The card is in the basket");
    assert_eq!(bench.text("gestures.zoom"), "Zoom is 200%");
}

#[tokio::test]
async fn the_device_page_tells_what_was_set_until_the_phone_is_tidied() {
    let (mut bench, build) = (Bench::at("home").await, tempfile::NamedTempFile::new().unwrap());
    std::fs::write(&build, "an app").unwrap();
    bench.perform(Primitive::Install { path: build.path().to_owned(), kind: BuildKind::Apk }).await;
    assert_eq!(bench.phone.installs(), [(BuildKind::Apk, Digest::of(b"an app"))]);
    bench.perform(Primitive::SetLocation { latitude: 52.52, longitude: 13.405 }).await;
    let env = [("MODE".to_owned(), "test".to_owned())].into();
    bench.open("device", Launch { args: vec!["-fast".to_owned()], env, ..Launch::default() }).await;
    let told = ["device.location", "device.args", "device.env"].map(|id| bench.text(id));
    assert_eq!(told, ["Location: 52.52, 13.405", "Args: -fast", "Env: MODE=test"]);

    bench.driver.tidy().await.unwrap();
    assert_eq!(bench.read().await.read, Read::Empty);
    bench.open("device", Launch::default()).await;
    assert_eq!(bench.text("device.location"), "Location: none");
}

#[tokio::test]
async fn a_screenshot_is_small_and_shows_the_screens_text() {
    let mut bench = Bench::at("settings").await;
    let before = bench.driver.screenshot().await.unwrap();
    assert!(before.len() < 30_000, "{} bytes", before.len());
    bench.tap("settings.dark_mode").await;
    let after = image::load_from_memory(&bench.driver.screenshot().await.unwrap()).unwrap();
    let Rect { x, y, width, height } = bench.find("settings.dark_mode.state").unwrap().bounds;
    let line = after.crop_imm(x as u32, y as u32, width as u32, height as u32).into_luma8();
    let light = line.pixels().filter(|pixel| pixel.0[0] > 200).count();
    assert!((200..2000).contains(&light), "{light} light pixels");
}
