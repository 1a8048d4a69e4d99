use std::path::Path;

use serde_json::{Value, json};
use tapproof_plan::Answer;
use tapproof_screen::{
    Role, Tree,
    act::{Miss, Use, aim_at},
    selector::Selector,
};

use super::*;

fn node(kind: &str, bounds: &str, more: Value, children: &[Value]) -> Value {
    let mut attributes = more;
    (attributes["type"], attributes["bounds"]) = (kind.into(), bounds.into());
    json!({"attributes": attributes, "children": children})
}

fn dump(page: &[Value]) -> String {
    node("", WHOLE, json!({}), &[node("root", WHOLE, json!({"bundleName": "com.example.shop"}), page)]).to_string()
}

fn button(text: &str, bounds: &str) -> Value {
    node("Button", bounds, json!({"text": text, "clickable": "true"}), &[])
}

fn tap(screen: &Screen, text: &str) -> Result<(), Miss> {
    aim_at(&Tree::new(screen), &Selector::text(text), Use::Tap).map(drop)
}

fn captured(name: &str) -> Screen {
    let folder = Path::new(&std::env::var_os("TAPPROOF_CORPUS").unwrap()).join("apple-and-harmony/harmony");
    parse_tree(&std::fs::read(folder.join(format!("dumplayout-{name}.json"))).unwrap()).unwrap()
}

fn doubts(screen: &Screen) -> Vec<(DoubtKind, Option<Rect>)> {
    screen.doubts.iter().map(|doubt| (doubt.kind, doubt.area)).collect()
}

const WHOLE: &str = "[0,0][1000,2000]";

#[test]
fn a_button_under_a_dialog_is_not_tapped_and_an_apps_own_dialog_is_no_permission_prompt() {
    let answers = [button("Allow", "[100,900][400,1000]"), button("Deny", "[500,900][900,1000]")];
    let dialog = node("Dialog", WHOLE, json!({"clickable": "true"}), &answers);
    let screen = parse_tree(dump(&[button("Pay", "[0,100][500,200]"), dialog]).as_bytes()).unwrap();
    assert!(matches!(tap(&screen, "Pay"), Err(Miss::Covered(_))));
    assert_eq!(tap(&screen, "Allow"), Ok(()));
    assert!(!screen.permission_prompt);
}

#[test]
fn a_system_picker_covers_the_page_whether_or_not_it_has_children() {
    let picker = |children: &[Value]| node("UIExtensionComponent", WHOLE, json!({}), children);
    let over_page = |overlay: Value| {
        let page = node("Column", WHOLE, json!({}), &[button("Upload", "[300,1700][700,1800]")]);
        let screen = parse_tree(dump(&[page, overlay]).as_bytes()).unwrap();
        assert!(matches!(tap(&screen, "Upload"), Err(Miss::Covered(_))));
        screen
    };
    for childless in [picker(&[]), node("ModalPage", WHOLE, json!({}), &[picker(&[])])] {
        assert_eq!(doubts(&over_page(childless)), [(DoubtKind::UnreadArea, Some(Rect::new(0, 0, 1000, 2000)))]);
    }
    let filled = over_page(picker(&[button("Close", "[800,100][900,200]")]));
    assert_eq!((tap(&filled, "Close"), doubts(&filled)), (Ok(()), vec![]));
}

#[test]
fn another_apps_window_lends_no_text_and_hides_only_what_it_lies_over() {
    let read = |bundle: &str, bounds: &str, uncut: &str| {
        let app = node("root", WHOLE, json!({"bundleName": "com.example.shop"}), &[button("Pay", "[0,100][500,200]")]);
        let other = node("root", bounds, json!({"bundleName": bundle, "origBounds": uncut}), &[button("Sent", bounds)]);
        let screen = parse_tree(node("", "[0,0][2000,2000]", json!({}), &[app, other]).to_string().as_bytes()).unwrap();
        assert_eq!((tap(&screen, "Pay"), tap(&screen, "Sent")), (Ok(()), Err(Miss::Absent)));
        doubts(&screen)
    };
    let (toast, bar) = ("[300,1500][700,1600]", "[0,1950][1000,2000]");
    let hidden = (DoubtKind::HiddenTree, Some(Rect::new(300, 1500, 400, 100)));
    assert_eq!(read("com.example.chat", toast, toast), [hidden]);
    assert_eq!(read("com.ohos.sceneboard", bar, bar), []);
    assert_eq!(read("com.ohos.sceneboard", "[1000,0][2000,2000]", "[0,0][2000,2000]"), [], "it lies under the app");
}

#[test]
fn what_is_inside_a_transparent_node_is_transparent() {
    let faded = node("Column", WHOLE, json!({"opacity": "0.000000"}), &[button("Pay", "[0,100][500,200]")]);
    let screen = parse_tree(dump(&[faded]).as_bytes()).unwrap();
    assert_eq!(screen.elements[2].visibility, Visibility::Transparent);
    assert_eq!(screen.read, Read::Empty);
}

#[test]
fn stars_make_a_field_secure() {
    let screen = parse_tree(dump(&[node("TextInput", WHOLE, json!({"text": "****"}), &[])]).as_bytes()).unwrap();
    assert_eq!(screen.elements[1].role, Role::SecureTextField);
}

#[test]
fn a_deep_page_is_read_and_an_absurd_one_is_cut_short() {
    let nested = |depth: usize| {
        let (open, inner) = (r#"{"attributes":{"type":"Row"},"children":["#, button("Pay", WHOLE));
        let page = format!("{}{inner}{}", open.repeat(depth), "]}".repeat(depth));
        parse_tree(dump(&[json!("PAGE")]).replace("\"PAGE\"", &page).as_bytes()).unwrap()
    };
    assert_eq!(tap(&nested(150), "Pay"), Ok(()));
    assert!(nested(1000).truncated && nested(1000).doubts[0].message.contains("over 256 levels"));
}

#[test]
fn noise_and_a_bare_list_of_windows_are_read_and_a_broken_dump_is_an_error() {
    let whole = dump(&[button("Pay", WHOLE)]);
    let noisy = format!("\u{feff}[I][10:00] saved\r\n{whole}\r\n$ ");
    assert_eq!(parse_tree(noisy.as_bytes()), parse_tree(whole.as_bytes()));
    let windows = serde_json::from_str::<Value>(&whole).unwrap()["children"].to_string();
    assert_eq!(parse_tree(windows.as_bytes()), parse_tree(whole.as_bytes()));
    for broken in ["", &whole[..whole.len() / 2], "{}", r#"{"attributes":7}"#] {
        assert!(parse_tree(broken.as_bytes()).is_err(), "{broken}");
    }
}

#[test]
#[ignore = "needs the corpus"]
fn in_the_corpus_a_hint_and_the_status_bar_are_not_text() {
    let screen = captured("login");
    assert_eq!(screen.app.as_ref().unwrap().app_id.as_str(), "com.huawei.logindemo");
    assert_eq!(screen.size, Size { width: 1344, height: 2772 });
    let texts: Vec<&str> = screen.elements.iter().filter_map(|element| element.text.as_deref()).collect();
    assert_eq!(texts, ["登录界面", "登录账号以使用更多服务", "短信验证码登录", "忘记密码", "登录", "注册账号"]);
    let field = screen.elements.iter().find(|element| element.role.is_field()).unwrap();
    assert_eq!((field.hint.as_deref(), field.value.as_deref()), (Some("账号"), Some("")));
    assert_eq!(tap(&screen, "登录"), Ok(()));
}

#[test]
#[ignore = "needs the corpus"]
fn in_the_corpus_the_keyboard_is_an_area_and_not_the_app_in_front() {
    let screen = captured("normal-keyboard");
    assert_eq!(screen.keyboard, Some(Rect::from_edges(0, 1739, 1344, 2772)));
    assert_eq!(screen.app.as_ref().unwrap().app_id.as_str(), "com.huawei.logindemo");
    assert_eq!(tap(&screen, "完成"), Err(Miss::Absent));
    assert_eq!(screen.elements.iter().filter(|element| element.focused).count(), 1);
    assert_eq!(doubts(&screen), [(DoubtKind::HiddenTree, screen.keyboard)]);
    for whole in ["login", "modalpage", "uitest-sample"] {
        assert_eq!(doubts(&captured(whole)), [], "{whole}");
    }
}

#[test]
#[ignore = "needs the corpus"]
fn in_the_corpus_a_permission_prompt_covers_the_app() {
    let screen = captured("modalpage");
    assert!(screen.permission_prompt);
    assert_eq!(screen.app.as_ref().unwrap().app_id.as_str(), "com.huawei.hmos.soundrecorder");
    assert!(matches!(tap(&screen, "没有录音"), Err(Miss::Covered(_))));
    assert_eq!(tap(&screen, "允许"), Ok(()));
    assert_eq!(prompt::button(&screen, Answer::Deny), Some(Rect::from_edges(98, 2478, 656, 2618).centre()));
}

#[test]
#[ignore = "needs the corpus"]
fn in_the_corpus_controls_have_their_roles_and_scrolled_rows_are_out_of_view() {
    let screen = captured("uitest-sample");
    let by_id = |id| screen.elements.iter().find(|element| element.identifier.as_deref() == Some(id)).unwrap();
    let (switch, checkbox) = (by_id("Toggle_switch_true"), by_id("check_test_not_checked"));
    assert_eq!((switch.role, switch.checked, &switch.hint), (Role::Switch, Some(true), &None));
    assert_eq!((checkbox.role, checkbox.checked, &checkbox.text), (Role::Checkbox, Some(false), &None));
    assert_eq!((tap(&screen, "2"), tap(&screen, "ButtonTest1")), (Ok(()), Ok(())));
    assert!(matches!(tap(&screen, "5"), Err(Miss::OffScreen(_))));
}
