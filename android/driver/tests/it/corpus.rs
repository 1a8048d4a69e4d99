//! Dumps from real phones, in the folder that `TAPPROOF_CORPUS` names.

use std::{fs, path::PathBuf};

use tapproof_android::parse_tree;
use tapproof_screen::{
    Element, Read, Role, Screen, TextSource, Visibility,
    doubt::DoubtKind::{ErrorPage, HiddenTree},
};

fn folder() -> PathBuf {
    PathBuf::from(std::env::var_os("TAPPROOF_CORPUS").expect("TAPPROOF_CORPUS is set")).join("android")
}

fn dump(name: &str) -> Screen {
    parse_tree(&fs::read(folder().join(name)).expect(name)).expect(name)
}

fn named<'a>(screen: &'a Screen, name: &str) -> &'a Element {
    let is_it = |element: &&Element| {
        [&element.text, &element.label].into_iter().flatten().any(|it| it == name)
            || element.identifier.as_ref().is_some_and(|id| id.ends_with(&format!("/{name}")))
    };
    screen.elements.iter().find(is_it).expect(name)
}

#[test]
#[ignore = "needs the corpus"]
fn every_corpus_tree_is_a_sound_screen_with_little_covered_or_doubted() {
    let files = ["ui", "ui-appium"].into_iter().flat_map(|part| fs::read_dir(folder().join(part)).unwrap());
    let files: Vec<_> =
        files.map(|file| file.unwrap().path()).filter(|file| file.extension().unwrap() == "xml").collect();
    assert!(files.len() >= 40);
    let (mut names, mut covered, mut doubted) = (0, 0, Vec::new());
    for file in files {
        let (xml, name) = (fs::read_to_string(&file).unwrap(), file.file_name().unwrap().to_str().unwrap());
        let screen = parse_tree(xml.as_bytes()).unwrap();
        assert_eq!(screen.read, Read::Available, "{name}");
        doubted.extend(screen.doubts.iter().map(|doubt| (name.to_owned(), doubt.kind)));
        assert_eq!(screen.elements.len(), xml.matches(" bounds=\"").count(), "{name}");
        assert!(screen.app.is_some() && screen.size.width >= 480 && screen.size.height >= 700, "{name}");
        for element in screen.elements.iter().filter(|element| element.name().is_some()) {
            let on_screen = !element.bounds.intersect(screen.size.rect()).is_empty();
            assert!(on_screen || element.visibility == Visibility::OffScreen, "{name}: {element:?}");
            assert!(!element.role.is_field() || element.text.is_none(), "{name}: {element:?}");
            names += 1;
            covered += usize::from(element.visibility == Visibility::Covered);
        }
    }
    assert!(covered * 20 < names, "{covered} of {names} named elements are covered");
    doubted.sort_by(|one, other| one.0.cmp(&other.0));
    let sheets = ["anr-dialog", "flutter-file-tree", "flutter-sheet-sliders", "flutter-sheet-textfield"];
    let hidden = sheets.into_iter().chain(["rn-bengali-alert", "views-dialog"]).map(|name| (name, HiddenTree));
    let expected =
        hidden.chain([("webview-landscape-error", ErrorPage)]).map(|(name, kind)| (format!("{name}.xml"), kind));
    assert_eq!(doubted, Vec::from_iter(expected), "only dialogs, sheets and the error page are in doubt");
}

#[test]
#[ignore = "needs the corpus"]
fn corpus_controls_have_their_roles_in_every_toolkit() {
    for (file, name, role) in [
        ("ui/views-dialog.xml", "LOGOUT", Role::Button),
        ("ui/views-shop-password-filled.xml", "passwordET", Role::SecureTextField),
        ("ui/views-shop-drawer-over-login.xml", "menuRV", Role::List),
        ("ui/compose-keyboard-open.xml", "Clinical Triage", Role::Text),
        ("ui/flutter-drawer.xml", "Explorer", Role::Button),
        ("ui/flutter-sheet-textfield.xml", "Classic", Role::Button),
        ("ui/flutter-sheet-sliders.xml", "38%", Role::Slider),
        ("ui/rn-bengali-login.xml", "লগইন করুন", Role::Button),
        ("ui/rn-bengali-login.xml", "ইমেইল", Role::TextField),
        ("ui/webview-landscape-error.xml", "Webpage not available", Role::WebView),
        ("ui/webview-landscape-error.xml", "net::ERR_CONNECTION_REFUSED", Role::Text),
        ("ui-appium/anr-dialog.xml", "aerr_close", Role::Button),
    ] {
        let screen = dump(file);
        assert_eq!((named(&screen, name).role, named(&screen, name).visibility), (role, Visibility::Visible), "{name}");
    }
    assert_eq!(named(&dump("ui/flutter-sheet-textfield.xml"), "Burning Ship").text_source, TextSource::Label);
    assert_eq!(named(&dump("ui/compose-keyboard-open.xml"), "Voice input").text, None);
}

#[test]
#[ignore = "needs the corpus"]
fn corpus_hints_are_not_content_where_the_dump_can_tell() {
    let form = dump("ui/views-shop-form-hints.xml");
    let city = named(&form, "cityET");
    assert_eq!((city.value.as_deref(), city.hint.as_deref()), (Some(""), Some("Truro")));
    assert_eq!(named(&dump("ui/views-shop-password-filled.xml"), "nameET").value.as_deref(), Some("bod@example.com"));
    assert_eq!(named(&dump("ui/rn-bengali-login.xml"), "পাসওয়ার্ড").value.as_deref(), Some(""));
    let old = dump("ui/views-landscape-form.xml");
    assert_eq!(named(&old, "portEditText").hint.as_deref(), Some("3000"));
}

#[test]
#[ignore = "needs the corpus"]
fn corpus_nodes_under_a_drawer_are_covered() {
    let screen = dump("ui/views-shop-drawer-over-login.xml");
    for under in ["loginBtn", "nameET", "cartRL"] {
        assert_eq!(named(&screen, under).visibility, Visibility::Covered, "{under}");
    }
    assert_eq!(named(&screen, "Log In").visibility, Visibility::Visible);
}
