use tapproof_plan::Answer;
use tapproof_screen::doubt::DoubtKind;

use super::*;

fn node(class: &str, bounds: &str, more: &str, inside: &str) -> String {
    format!(r#"<node class="android.widget.{class}" package="com.shop" bounds="{bounds}" {more}>{inside}</node>"#)
}

fn text(words: &str, bounds: &str) -> String {
    node("TextView", bounds, &format!(r#"text="{words}""#), "")
}

fn stock(inside: &str) -> Screen {
    parse_tree(format!("<hierarchy>{}</hierarchy>", node("FrameLayout", WHOLE, "", inside)).as_bytes()).unwrap()
}

/// As `--windows` writes them, the topmost first: its type, bounds, other attributes and content.
fn windows(all: &[(&str, &str, &str, &str)]) -> Screen {
    let window = |(index, (kind, bounds, more, inside)): (usize, &(&str, &str, &str, &str))| {
        let root = node("FrameLayout", bounds, "", inside);
        format!(
            r#"<window layer="{}" type="TYPE_{kind}" bounds="{bounds}" {more}><hierarchy>{root}</hierarchy></window>"#,
            9 - index
        )
    };
    let other = format!(r#"<display id="2"><window><hierarchy>{}</hierarchy></window></display>"#, text("Cast", WHOLE));
    let all: String = all.iter().enumerate().map(window).collect();
    parse_tree(format!(r#"<displays><display id="0">{all}</display>{other}</displays>"#).as_bytes()).unwrap()
}

fn seen(screen: &Screen) -> Vec<(&str, Visibility)> {
    screen.elements.iter().filter_map(|element| Some((element.name()?, element.visibility))).collect()
}

const WHOLE: &str = "[0,0][1000,2000]";
const FOCUSED: &str = r#"focused="true""#;
use Visibility::{Covered, OffScreen, Visible};

#[test]
fn a_hint_is_neither_text_nor_content() {
    let field = |more: &str| {
        let screen = stock(&node("EditText", "[0,0][900,90]", more, ""));
        let Element { text, value, hint, .. } = screen.elements[1].clone();
        assert_eq!(text, None);
        (value.unwrap(), hint)
    };
    let hint = Some("City".to_owned());
    assert_eq!(field(r#"text="City" hint="City""#), (String::new(), hint.clone()));
    assert_eq!(field(r#"text="Truro" hint="City""#), ("Truro".into(), hint.clone()));
    assert_eq!(field(r#"text="City" hint="City" showing-hint="false""#), ("City".into(), hint.clone()));
    assert_eq!(field(r#"text="City""#), ("City".into(), hint), "an old dump cannot tell");
}

#[test]
fn the_keyboard_and_system_bars_cover_but_lend_no_text() {
    let app =
        text("Title", "[0,0][1000,60]") + &text("Name", "[0,200][1000,300]") + &text("Pay", "[0,1500][1000,1600]");
    let screen = windows(&[
        ("SYSTEM", WHOLE, "", ""),
        ("SYSTEM", "[0,0][1000,80]", "", &text("10:30", "[0,0][100,80]")),
        ("INPUT_METHOD", "[0,1200][1000,2000]", "", &text("q", "[0,1200][100,1300]")),
        ("APPLICATION", WHOLE, FOCUSED, &app),
    ]);
    assert_eq!(seen(&screen), [("Title", Covered), ("Name", Visible), ("Pay", Covered)]);
    assert_eq!(screen.keyboard, Some(Rect::new(0, 1200, 1000, 800)));
}

#[test]
fn system_bars_alone_are_not_a_screen_and_a_blank_app_is_an_empty_one() {
    let clock = text("10:30", "[0,0][100,80]");
    let bar = ("SYSTEM", "[0,0][1000,80]", r#"active="true""#, clock.as_str());
    assert_eq!(windows(&[bar]).read, Read::Unavailable);
    let bubble = text("Chat", "[0,500][200,700]");
    assert_eq!(
        windows(&[("SYSTEM", "[0,500][200,700]", "", &bubble), ("APPLICATION", WHOLE, FOCUSED, "")]).read,
        Read::Empty
    );
}

#[test]
fn all_that_is_behind_an_open_drawer_is_covered() {
    let content = node("FrameLayout", WHOLE, "", &text("Cart", "[900,0][1000,100]"));
    let drawer = node("FrameLayout", "[0,0][700,2000]", "", &text("Log in", "[0,0][700,100]"));
    assert_eq!(seen(&stock(&node("DrawerLayout", WHOLE, "", &content))), [("Cart", Visible)]);
    assert_eq!(
        seen(&stock(&node("DrawerLayout", WHOLE, "", &(content + &drawer)))),
        [("Cart", Covered), ("Log in", Visible)]
    );
}

#[test]
fn what_is_drawn_last_covers_wherever_it_is_listed() {
    let sheet = node("FrameLayout", WHOLE, r#"clickable="true" drawing-order="2""#, &text("Sure?", "[0,0][900,90]"));
    let button = node("Button", "[0,500][900,600]", r#"text="Pay" clickable="true" drawing-order="1""#, "");
    assert_eq!(seen(&stock(&(sheet + &button))), [("Pay", Covered), ("Sure?", Visible)]);
}

fn doubts(screen: &Screen) -> Vec<DoubtKind> {
    screen.doubts.iter().map(|doubt| doubt.kind).collect()
}

#[test]
fn what_the_tree_cannot_tell_is_a_doubt() {
    let (pay, backdrop) = (text("Pay", "[0,0][90,90]"), node("ViewGroup", WHOLE, r#"clickable="true""#, ""));
    assert_eq!(doubts(&stock(&format!("{pay}{backdrop}"))), [DoubtKind::UnknownVisibility]);
    assert_eq!(doubts(&stock(&format!("{backdrop}{pay}"))), []);
    let game = stock(&(node("SurfaceView", "[0,0][1000,900]", "", "") + &pay));
    assert_eq!((doubts(&game), game.doubts[0].area), (vec![DoubtKind::UnreadArea], Some(Rect::new(0, 0, 1000, 900))));
    let failed = node("WebView", WHOLE, "", &text("net::ERR_TIMED_OUT", "[0,0][90,90]"));
    assert_eq!(doubts(&stock(&failed)), [DoubtKind::ErrorPage]);

    let flutter = |more: &str| {
        let inside = node("View", "[100,900][900,1000]", r#"content-desc="Sure?""#, "");
        let barrier = node("View", WHOLE, &format!(r#"content-desc="Dismiss" clickable="true" {more}"#), &inside);
        doubts(&stock(&node("View", WHOLE, "", &barrier)))
    };
    assert_eq!((flutter(r#"dismissable="true""#), flutter("")), (vec![DoubtKind::HiddenTree], vec![]));
}

#[test]
fn a_small_window_hides_the_tree_unless_the_page_is_read_beside_it() {
    let (sure, row) = (text("Sure?", "[100,900][900,1000]"), text("Row", "[0,200][900,300]"));
    let (bar, dialog) = (("SYSTEM", WHOLE, "", ""), ("APPLICATION", "[50,800][950,1200]", FOCUSED, sure.as_str()));
    assert_eq!(doubts(&windows(&[bar, dialog])), [DoubtKind::HiddenTree]);
    assert_eq!(doubts(&windows(&[bar, dialog, ("APPLICATION", WHOLE, "", &row)])), []);
}

#[test]
fn another_apps_window_or_toast_lends_no_text_and_an_empty_window_still_covers() {
    let app = text("Title", "[0,100][1000,200]") + &text("Pay", "[0,1500][1000,1600]");
    let window = |layer: u8, kind: &str, bounds: &str, more: &str, root: String| {
        format!(r#"<window layer="{layer}" type="TYPE_{kind}" bounds="{bounds}" {more}>{root}</window>"#)
    };
    let xml = [
        window(0, "APPLICATION", WHOLE, FOCUSED, node("FrameLayout", WHOLE, "", &app)),
        window(1, "SYSTEM", "[0,90][999,400]", "", text("Saved", "[0,90][999,400]").replace("com.shop", "com.chat")),
        window(2, "APPLICATION", "[0,1400][1000,2000]", "", node("View", "[0,1400][1000,2000]", "", "")),
        r#"<toast text="Sent" package="com.chat"/><toast text="Copied" package="com.shop"/>"#.to_owned(),
    ];
    let screen = parse_tree(format!("<displays>{}</displays>", xml.concat()).as_bytes()).unwrap();
    assert_eq!(seen(&screen), [("Title", Covered), ("Pay", Covered)]);
    assert_eq!(screen.toasts, ["Copied"]);
}

#[test]
fn only_a_bar_with_a_position_has_a_value_and_its_words_are_text() {
    let bar = |more: &str| {
        let Element { role, value, text, .. } = stock(&node("ProgressBar", WHOLE, more, "")).elements.remove(1);
        assert_eq!(role, Role::Progress);
        (value, text)
    };
    assert_eq!(bar(r#"text="Loading""#), (None, Some("Loading".into())));
    assert_eq!([bar(r#"progress="40.0""#), bar(r#"text="40.0""#)], [(); 2].map(|()| (Some("40".into()), None)));
}

#[test]
fn nodes_out_of_sight_stay_in_the_tree_but_are_not_visible() {
    let faded = node("Button", "[0,0][90,90]", r#"text="Faded" displayed="false""#, "");
    let screen = stock(&(text("Inverted", "[0,2000][900,1800]") + &text("Below", "[0,3000][900,3100]") + &faded));
    assert_eq!(seen(&screen), [("Inverted", OffScreen), ("Below", OffScreen), ("Faded", Covered)]);
}

#[test]
fn a_label_is_text_only_in_flutter() {
    let views = node("View", WHOLE, "", &node("View", "[0,0][90,90]", r#"content-desc="Total""#, ""));
    let total =
        |screen: Screen| screen.elements.last().map(|element| (element.text.clone(), element.text_source)).unwrap();
    assert_eq!(total(stock(&views)), (Some("Total".into()), TextSource::Label));
    assert_eq!(total(stock(&node("ComposeView", WHOLE, "", &views))).0, None);
}

#[test]
fn only_the_system_can_show_a_permission_prompt() {
    let prompt = |package: &str| {
        let id = r#"resource-id="com.android.permissioncontroller:id/permission_deny_button""#;
        let xml =
            format!(r#"<hierarchy><node package="{package}" class="a.Button" bounds="{WHOLE}" {id}/></hierarchy>"#);
        parse_tree(xml.as_bytes()).unwrap()
    };
    let real = prompt("com.google.android.permissioncontroller");
    assert!(real.permission_prompt && !prompt("com.shop").permission_prompt);
    assert_eq!(prompt_buttons(&real)[0].0, Answer::Deny);
}

#[test]
fn a_dump_is_read_as_people_save_it() {
    let xml = r#"<hierarchy width="9" height="9"><a.TextView class="a.TextView" bounds="[0,0][9,9]"
        text="&#55357;&#56832;&#x1F600; &lt;&amp;amp;&#10;R&D"/></hierarchy>UI hierchary dumped to: /dev/tty"#;
    let utf16: Vec<u8> = format!("\u{feff}{xml}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [format!("\u{feff}WARNING: linker\r\n{xml}").as_bytes(), &utf16] {
        assert_eq!(seen(&parse_tree(bytes).unwrap()), [("😀😀 <&amp;\nR&D", Visible)]);
    }
}

#[test]
fn a_dump_that_is_cut_anywhere_is_an_error_and_a_huge_one_is_marked() {
    let whole =
        format!("<hierarchy>{}</hierarchy>", node("View", "[-2147483648,0][2147483647,9]", "", &text("é", WHOLE)));
    assert!(parse_tree(whole.as_bytes()).is_ok());
    assert!((0..whole.len()).all(|length| parse_tree(&whole.as_bytes()[..length]).is_err()));
    let deep = format!("<hierarchy>{}{}</hierarchy>", "<node>".repeat(25_000), "</node>".repeat(25_000));
    let wide = format!("<hierarchy><node>{}</node></hierarchy>", "<node/>".repeat(25_000));
    for (xml, limit) in [(deep, "over 256 levels"), (wide, "over 20000 elements")] {
        let screen = parse_tree(xml.as_bytes()).unwrap();
        assert!(screen.truncated && screen.doubts[0].message.contains(limit), "{:?}", screen.doubts);
    }
}

#[test]
fn a_focused_fields_error_is_text_once_and_a_state_is_a_value_only_where_nothing_is_shown() {
    let field = |more: &str| node("EditText", "[0,0][900,90]", &format!(r#"error="Too short" {more}"#), "");
    assert_eq!(seen(&stock(&field(FOCUSED))), [("Too short", Visible)]);
    assert_eq!(stock(&field(FOCUSED)).elements[1].visibility, Visible);
    assert_eq!(seen(&stock(&field(""))), []);
    assert_eq!(seen(&stock(&(field(FOCUSED) + &text("Too short", "[0,100][900,190]")))).len(), 1);
    assert_eq!(seen(&stock(&node("ComposeView", WHOLE, "", &field(FOCUSED)))), []);

    let value = |class, more| stock(&node(class, "[0,0][900,90]", more, "")).elements.remove(1).value;
    assert_eq!(value("View", r#"content-desc="Rating" state="3 stars""#).unwrap(), "3 stars");
    assert_eq!(value("Button", r#"text="Details" state="Collapsed""#), None);
    assert_eq!(value("ProgressBar", r#"state="In progress""#), None);
}
