use super::screen;
use crate::{
    Element, Role,
    act::{
        exact::{holds_choice, holds_typed},
        read_back::{ReadBack, read_again, read_back},
    },
};

#[test]
fn a_field_may_write_a_value_its_own_way() {
    #[rustfmt::skip]
    let cases = [
        ("", "42424242", "4242 4242"), ("", "ab1", "AB-1"), ("", "5551234", "(555) 123-4"), ("Hi", " you", "Hi you"),
        ("old", "new", "new"), ("ad", "bc", "abcd"), ("Hello world", "you", "Hello you"), ("+47 ", "123", "+47 123"),
        ("dd/mm/yyyy", "0903", "09/03/yyyy"), ("Hi", "!", "Hi!"), ("Hi", " ", "Hi"), ("0", "10", "010"),
        ("", "12", "12.00"), ("0.00", "12", "12.00"), ("", "1234.5", "$1,234.50"), ("", "12.5", "12,50 €"),
        ("", "12.50", "12.5"), ("", "1.5", "1.500"), ("", "1,000", "1,000.00"), ("", "5", "05"), ("", ".5", "0.5"),
        ("", "-5", "−5.00"), ("0.00", "5", "0.05"), ("", "01022027", "01.02.2027"),
    ];
    for (old, typed, new) in cases {
        assert!(holds_typed(typed, old, new), "{typed} after {old} as {new}");
    }
}

#[test]
fn a_field_may_lose_nothing_and_add_no_letter_or_digit() {
    #[rustfmt::skip]
    let cases = [
        ("", "123456", "123"), ("90", "90", "90"), ("", "a-b", "ab"), ("", "10", "100"), ("", "10", "210"),
        ("", "tea", "teatea"), ("", "tea", "teea"), ("", "Ber", "Berlin"), ("10", "10", "100"), ("0", "10", "100"),
        ("", "10", "-10"), ("", "-10", "10"), ("", "12", "12,000"), ("", "12", "12.01"), ("", "1.5", "15"),
        ("", "0150", "150"), ("", "1.250", "1250"), ("Hi", " you", "Hi you2"), ("", "👍", "x"),
        ("", "1250", "12.50"), ("$", "1250", "$12,50"), ("", "5", ".5"),
    ];
    for (old, typed, new) in cases {
        assert!(!holds_typed(typed, old, new), "{typed} after {old} as {new}");
    }
}

#[test]
fn a_password_has_just_the_length_that_was_typed() {
    let field = |dots: usize| screen(&format!("secure_text_field 0,0,400,40 #field ={}", "•".repeat(dots)));
    let arrives = |typed, had, has| read_back(typed, &field(had), 0, &field(has)) == ReadBack::Arrived;
    assert!(arrives("abcd", 0, 4) && arrives("abcd", 2, 6) && arrives("abcd", 2, 4) && arrives("a👍", 0, 3));
    assert!(!arrives("abcd", 0, 3) && !arrives("abcd", 0, 5) && !arrives("abcd", 0, 8) && !arrives("abcd", 4, 4));
}

#[test]
fn typing_is_read_back_across_boxes_but_not_in_a_field_that_the_app_fills() {
    let boxes = |a: &str, b: &str| screen(&format!("text_field 0,0,40,40 ={a}\ntext_field 50,0,40,40 ={b}"));
    assert_eq!(read_back("42", &boxes("", ""), 0, &boxes("4", "2")), ReadBack::Arrived);
    assert_eq!(read_back("42", &boxes("", ""), 0, &boxes("42", "84")), ReadBack::Arrived);
    assert_eq!(read_back("42", &boxes("", ""), 0, &boxes("4", "")), ReadBack::Differs("\"4\"".into()));
}

#[test]
fn a_field_that_has_gone_is_a_doubt_unless_the_app_took_a_whole_entry() {
    let before = screen("text_field 0,0,400,40 #first =");
    let read = |typed, after| read_back(typed, &before, 0, &screen(after));
    let welcome = "text 0,0,90,20 \"Welcome, Ann\"";
    for typed in ["407193", "K7-QX9", "Tea\n", "Ann"] {
        assert_eq!(read(typed, welcome), ReadBack::Taken, "{typed}");
    }
    for typed in ["100", "1250", "Buy milk"] {
        assert!(matches!(read(typed, welcome), ReadBack::Unreadable(_)), "{typed}");
    }
    assert_eq!(read("123456", "text_field 0,0,400,40 #second =123456"), ReadBack::Arrived);
    assert_eq!(read("123456", "text_field 0,0,400,40 #second =123"), ReadBack::Differs("\"123\"".into()));
    assert!(matches!(read("1234", "text_field 0,0,400,40 #first"), ReadBack::Unreadable(_)));
}

#[test]
fn a_control_must_end_on_the_choice_that_was_asked_for() {
    let options = ["Small", "Large", "Extra Large"];
    let custom =
        |shown| holds_choice(&Element::new(Role::Button, Default::default()), shown, "Large", "Shirt S", &options);
    assert_eq!(["Large", "Size: Large", "Small", "Extra Large"].map(custom), [true, true, false, false].map(Some));
    assert_eq!(
        ["Shirt Large ▾", "Not large", "Size: not large", "Large: no"].map(custom),
        [Some(true), None, None, None]
    );

    for (role, shown, alias, asked, answer) in [
        (Role::Picker, "Large", Some("l"), "l", Some(true)),
        (Role::Picker, "Medium", Some("m"), "l", Some(false)),
        (Role::Picker, "Extra Large", None, "Large", Some(false)),
        (Role::PickerWheel, "March, 3 of 12", None, "March", Some(true)),
        (Role::Slider, "7.0", None, "7", Some(true)),
        (Role::Slider, "7.5", None, "7", Some(false)),
        (Role::Slider, "40 %", None, "0.4", Some(true)),
        (Role::Slider, "45%", None, "40%", Some(false)),
        (Role::Slider, "6", Some("40.0%"), "40%", Some(true)),
        (Role::Slider, "6", None, "40%", None),
    ] {
        let (value, value_alias) = (Some(shown.to_owned()), alias.map(str::to_owned));
        let control = Element { value, value_alias, ..Element::new(role, Default::default()) };
        assert_eq!(holds_choice(&control, shown, asked, "", &[]), answer, "{asked} as {shown}");
    }
}

#[test]
fn a_field_that_is_emptied_must_have_handed_its_text_on() {
    let empty = screen("text_field 0,0,400,40 #field =");
    let echoed = screen("text_field 0,0,400,40 #field =\ntext 0,50,90,20 \"rust\"");
    assert!(matches!(read_again("rust", &empty, 0, &empty), ReadBack::Unreadable(_)));
    assert_eq!(read_again("rust", &empty, 0, &echoed), ReadBack::Arrived);
    assert_eq!(read_again("rust\n", &empty, 0, &empty), ReadBack::Arrived);
    assert_eq!(read_back("rust,", &empty, 0, &echoed), ReadBack::Taken);
    assert!(matches!(read_back("rust,", &empty, 0, &empty), ReadBack::Differs(_)));
}

#[test]
fn four_digits_are_a_code_in_four_boxes_or_in_a_field_named_for_one() {
    let boxes = [0, 50, 100, 150].map(|x| format!("text_field {x},0,40,40 =")).join("\n");
    for before in [boxes.as_str(), "text_field 0,0,400,40 = ?Your_PIN"] {
        assert_eq!(read_back("4071", &screen(before), 0, &screen("text 0,0,90,20 \"Welcome\"")), ReadBack::Taken);
    }
}
