use tapproof_types::geometry::Point;

use super::screen;
use crate::{
    Tree, Visibility,
    act::{Miss, Use, aim_at},
    cover,
    selector::Selector,
};

fn aimed(drawing: &str, text: &str, using: Use) -> Result<usize, Miss> {
    aim_at(&Tree::new(&screen(drawing)), &Selector::text(text), using).map(|aim| aim.element.unwrap())
}

#[test]
fn a_control_beats_inert_text_even_while_it_is_out_of_reach() {
    let page = |flag: &str| format!("heading 0,0,400,40 \"Log in\"\nbutton 0,100,400,40 \"Log in\" {flag}");
    assert_eq!(aimed(&page(""), "Log in", Use::Tap), Ok(1));
    assert_eq!(aimed(&page("disabled"), "Log in", Use::Tap), Err(Miss::Disabled(1)));
    assert_eq!(aimed(&page("covered"), "Log in", Use::Tap), Err(Miss::Covered(1)));
    assert_eq!(aimed(&page("off_screen"), "Log in", Use::Tap), Err(Miss::OffScreen(1)));
}

#[test]
fn a_label_a_caption_or_a_hint_stands_for_its_field() {
    let form = r#"
        text 0,0,100,20 "Name" labels_next
        text_field 0,20,400,40 @Name
        text 0,100,100,20 "Street"
        text_field 0,120,400,40
        text_field 0,200,400,40 ?City"#;
    assert_eq!(["Name", "Street", "City"].map(|text| aimed(form, text, Use::Type)), [Ok(1), Ok(3), Ok(4)]);
    assert_eq!(aimed(form, "City", Use::Tap), Err(Miss::Absent));
}

#[test]
fn from_a_tree_only_later_things_with_content_and_higher_windows_cover() {
    let mut screen = screen(
        r#"
        button 0,0,400,40 "Under the drawer"
        button 0,100,400,40 "Under an empty overlay"
        button 0,200,400,100 "Half under"
        button 0,400,400,40 "Under the dialog"
        list 0,0,400,50 scrolls
          text 0,0,100,40 "Inbox"
        group 0,100,400,40 clickable
        button 0,240,400,60 "Snackbar" clickable
        alert 0,380,400,100 above
          text 0,380,100,40 "Sure?" above"#,
    );
    cover::mark(&mut screen);
    let covered: Vec<bool> = screen.elements.iter().map(|element| element.visibility == Visibility::Covered).collect();
    assert_eq!(covered, [true, false, false, true, false, false, false, false, false, false]);
    assert_eq!(screen.elements[2].touch, Some(Point { x: 200, y: 220 }));
}

#[test]
fn only_a_ref_key_makes_a_selector_go_by_ref() {
    assert!(!Selector::text("Order ref: 12").has_ref());
    assert!(super::selector(serde_json::json!({"text": "Remove", "near": {"ref": "e1"}})).has_ref());
}
