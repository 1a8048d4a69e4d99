use serde_json::{Value, json};
use tapproof_screen::{Visibility, doubt::DoubtKind};
use tapproof_types::geometry::Point;

use super::*;
use crate::corpus;

fn node(kind: &str, label: &str, [x, y, width, height]: [i32; 4], more: Value) -> Value {
    let mut node =
        json!({ "type": kind, "label": label, "rect": { "x": x, "y": y, "width": width, "height": height } });
    node.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    node
}

fn app(children: Vec<Value>) -> Screen {
    let root = node("Application", "App", WHOLE, json!({ "children": children }));
    parse_tree(json!({ "value": root, "sessionId": null }).to_string().as_bytes()).unwrap()
}

#[track_caller]
fn named<'s>(screen: &'s Screen, name: &str) -> &'s Element {
    screen.elements.iter().find(|element| element.name() == Some(name)).unwrap()
}

const WHOLE: [i32; 4] = [0, 0, 400, 800];

#[test]
fn a_placeholder_is_a_hint_and_no_value() {
    let field =
        |label, value| node("TextField", label, [0, 0, 99, 40], json!({ "value": value, "placeholderValue": "Email" }));
    let screen = app(vec![field("empty", "Email"), field("typed", "a@b.c")]);
    let content = |name| named(&screen, name).value.as_deref().zip(named(&screen, name).hint.as_deref());
    assert_eq!((content("empty"), content("typed")), (Some(("", "Email")), Some(("a@b.c", "Email"))));
    assert_eq!(named(&screen, "empty").text, None);
}

#[test]
fn a_label_is_marked_text_but_an_id_or_a_containers_summary_is_none() {
    let rows = [
        node("StaticText", "Shown", [0, 0, 99, 40], json!({ "rawIdentifier": "row.1", "name": "row.1" })),
        node("StaticText", "Below", [0, 900, 99, 40], json!({ "isVisible": "0" })),
        node("StaticText", "Behind", [0, 90, 99, 40], json!({ "isVisible": "0" })),
    ];
    let screen = app(vec![node("Other", "Shown Below Behind", WHOLE, json!({ "children": rows }))]);
    let texts = screen.elements.iter().filter_map(|it| Some((it.text.as_deref()?, it.text_source, it.visibility)));
    let expected = [("Shown", Visibility::Visible), ("Below", Visibility::OffScreen), ("Behind", Visibility::Covered)];
    assert_eq!(Vec::from_iter(texts), expected.map(|(text, visibility)| (text, TextSource::Label, visibility)));
}

#[test]
fn a_touch_avoids_the_bars_and_the_keyboard() {
    let row = |label, y| node("Cell", label, [0, y, 400, 40], json!({}));
    let key = node("Key", "q", [0, 500, 30, 40], json!({}));
    let screen = app(vec![
        node("NavigationBar", "", [0, 0, 400, 100], json!({})),
        node("Table", "", WHOLE, json!({ "children": [row("top", 75), row("low", 485), row("under", 600)] })),
        node("Keyboard", "", [0, 500, 400, 300], json!({ "children": [key] })),
        node("Other", "typed", [0, 460, 400, 40], json!({ "rawIdentifier": "SystemInputAssistantView" })),
    ]);
    assert_eq!(named(&screen, "top").touch, Some(Point { x: 200, y: 105 }));
    assert_eq!(named(&screen, "low").touch, Some(Point { x: 200, y: 495 }));
    assert_eq!(named(&screen, "under").visibility, Visibility::Covered);
    assert_eq!((screen.keyboard, screen.elements.len()), (Some(Rect::new(0, 500, 400, 300)), 6));
}

#[test]
fn a_touch_on_a_toggles_caption_or_row_lands_on_its_knob() {
    let holding = |children: &[Value]| json!({ "children": children });
    let part = |kind, label, x, y| node(kind, label, [x, y, 50, 30], json!({}));
    // Written from right to left.
    let parts = [part("StaticText", "Dark", 300, 5), part("Switch", "", 10, 5)];
    let row = |caption, switch, y| {
        let parts = [part("StaticText", caption, 10, y + 5), part("Switch", switch, 340, y + 5)];
        node("Cell", caption, [0, y, 400, 40], holding(&parts))
    };
    let toggle = node("Switch", "Dark", [0, 0, 400, 40], holding(&parts));
    let screen = app(vec![toggle, row("Wi-Fi", "Wi-Fi", 100), row("7:00", "Alarm", 200)]);
    let points = |name| {
        let named = screen.elements.iter().filter(|it| it.name() == Some(name));
        Vec::from_iter(named.map(|it| it.touch.unwrap_or(it.bounds.centre()).x))
    };
    assert_eq!([points("Dark"), points("Wi-Fi"), points("7:00")], [vec![35; 2], vec![365; 3], vec![200, 35]]);
}

#[test]
fn an_alert_covers_the_app() {
    let ok = node("Button", "OK", [70, 400, 260, 44], json!({}));
    let alert = node("Alert", "Saved", [70, 300, 260, 144], json!({ "children": [ok] }));
    let screen = app(vec![node("Button", "Pay", [0, 0, 99, 40], json!({})), alert]);
    assert_eq!(["Pay", "OK"].map(|name| named(&screen, name).visibility), [Visibility::Covered, Visibility::Visible]);
}

#[test]
fn a_spinner_has_no_value_a_stopped_one_is_a_picture_and_a_bar_keeps_its_position() {
    let of = |kind, label, value| node(kind, label, [0, 0, 40, 40], json!({ "value": value }));
    let (turning, stopped) =
        (of("ActivityIndicator", "In progress", "1"), of("ActivityIndicator", "Progress halted", "0"));
    let screen = app(vec![turning, stopped, of("ProgressIndicator", "40%", "40%")]);
    let seen = Vec::from_iter(screen.elements[1..].iter().map(|it| (it.role, it.value.as_deref())));
    assert_eq!(seen, [(Role::Activity, None), (Role::Image, Some("0")), (Role::Progress, Some("40%"))]);
}

#[test]
fn neither_a_text_without_a_label_nor_a_thin_gauge_is_dropped_and_an_empty_map_is_unread() {
    let thin = |kind, label, value| node(kind, label, [0, 0, 400, 30], json!({ "value": value }));
    let rows =
        [thin("StaticText", "", "Total"), thin("Other", "Battery", "80%"), thin("Other", "Scroll bar, 1 page", "0%")];
    let screen =
        app(vec![node("ScrollView", "", WHOLE, json!({ "children": rows })), node("Map", "", WHOLE, json!({}))]);
    assert_eq!(Vec::from_iter(screen.elements.iter().filter_map(|it| it.text.as_deref())), ["Total", "Battery"]);
    assert_eq!(screen.doubts[0].kind, DoubtKind::UnreadArea);
}

#[test]
fn xml_is_read_however_it_was_saved_and_refused_when_it_is_cut_off() {
    let xml = r#"<XCUIElementTypeApplication x="0" y="0" width="400" height="800"><XCUIElementTypeSwitch name="dark"
        label="A &amp; &#233;" value="1" x="0" y="0" width="51" height="31"/></XCUIElementTypeApplication>"#;
    let wide: Vec<u8> = format!("\u{feff}{xml}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for saved in [xml.into(), format!("\u{feff}{}", json!({ "value": xml })).into_bytes(), wide] {
        let screen = parse_tree(&saved).unwrap();
        let switch = named(&screen, "A & é");
        assert_eq!((switch.identifier.as_deref(), switch.checked), (Some("dark"), Some(true)));
    }
    for length in 0..xml.len() {
        assert!(parse_tree(&xml.as_bytes()[..length]).is_err(), "{length}");
    }
    assert!(parse_tree(br#"{"value": {"error": "unknown error"}}"#).is_err());
    assert!(parse_tree(b"<hierarchy><node/></hierarchy>").is_err());
}

#[test]
#[ignore = "needs the corpus"]
fn every_tree_of_the_corpus_is_read() {
    let files = corpus("wda-source-");
    let screens: Vec<Screen> = files.values().map(|xml| parse_tree(xml.as_bytes()).unwrap()).collect();
    let [calendar, _, chinese, settings, form] = &screens[..] else { panic!("{:?}", files.keys()) };
    assert!(screens.iter().all(|screen| screen.read == Read::Available && screen.doubts.is_empty()));
    assert_eq!(settings.size, Size { width: 390, height: 844 });
    assert_eq!(named(settings, "General").visibility, Visibility::Visible);
    let avatar = settings.elements.iter().find(|it| it.identifier.as_deref() == Some("SilhouetteMonogram"));
    assert_eq!(avatar.unwrap().visibility, Visibility::Visible);
    let developer = settings.elements.iter().filter(|element| element.name() == Some("Developer"));
    assert_eq!(Vec::from_iter(developer.map(|element| element.visibility)), [Visibility::OffScreen; 2]);
    assert_eq!(named(calendar, "3:00").visibility, Visibility::OffScreen);
    assert_eq!(named(chinese, "飞行模式").visibility, Visibility::OffScreen);
    let first_name = form.elements.iter().find(|element| element.hint.as_deref() == Some("First Name")).unwrap();
    assert_eq!((&first_name.value, form.limitations.len()), (&first_name.hint, 0));
}

#[test]
fn an_older_tree_gives_a_fields_words_as_both_content_and_hint() {
    let field =
        super::Node { value: Some("Truro".into()), placeholder: super::Placeholder::Unknown, ..Default::default() };
    assert_eq!(super::content_and_hint(&field, super::Role::TextField), (field.value.clone(), field.value.clone()));
}
