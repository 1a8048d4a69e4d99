use super::screen;
use crate::{
    act::{
        Miss, Use, aim_at,
        read_back::{ReadBack, read_back},
    },
    cover,
    geometry::Point,
    screen::{Tree, Visibility},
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
fn a_field_may_add_characters_and_change_case_but_lose_none() {
    for (role, before, typed, after, arrives) in [
        ("text_field", "", "42424242", "4242_4242", true),
        ("text_field", "", "ab1", "AB-1", true),
        ("text_field", "Hi", " you", "Hi_you", true),
        ("text_field", "old", "new", "new", true),
        ("text_field", "", "123456", "123", false),
        ("text_field", "90", "90", "90", false),
        ("text_field", "", "a-b", "ab", false),
        ("secure_text_field", "", "abcd", "••••", true),
        ("secure_text_field", "", "abcd", "•••", false),
    ] {
        let field = |value: &str| screen(&format!("{role} 0,0,400,40 #field ={value}"));
        assert_eq!(
            read_back(typed, &field(before), 0, &field(after)) == ReadBack::Arrived,
            arrives,
            "{typed} as {after}"
        );
    }
}

#[test]
fn typing_is_read_back_across_boxes_and_a_vanished_field_is_only_a_limitation() {
    let boxes = |a: &str, b: &str| screen(&format!("text_field 0,0,40,40 ={a}\ntext_field 50,0,40,40 ={b}"));
    assert_eq!(read_back("42", &boxes("", ""), 0, &boxes("4", "2")), ReadBack::Arrived);
    assert_eq!(read_back("42", &boxes("", ""), 0, &boxes("4", "")), ReadBack::Lost("\"4\"".into()));
    assert!(matches!(
        read_back("42", &boxes("", ""), 0, &screen("text 0,0,90,20 \"Welcome\"")),
        ReadBack::Unreadable(_)
    ));
}
