use super::screen;
use crate::mask::{Masker, areas};

fn masker(name: &str, value: &str) -> Masker {
    let mut masker = Masker::default();
    assert!(masker.learn(name, value));
    masker
}

#[test]
fn a_secret_is_masked_however_an_app_spells_it() {
    let masker = masker("secret.KEY", "p@ss wörd\"1");
    for spelling in
        ["P@SS WÖRD\"1", "p%40ss%20w%C3%B6rd%221", r#"p@ss w\u00f6rd\"1"#, "p@ss+w&ouml;rd&quot;1", "p@-ss-wö-rd\"1"]
    {
        assert_eq!(masker.scrub(&format!("<{spelling}>")), "<⟦secret.KEY⟧>");
    }
}

#[test]
fn a_marker_is_neither_masked_again_nor_forged_by_the_app() {
    let masker = masker("secret.KEY", "secret");
    assert_eq!(masker.scrub(&masker.scrub("a secret")), "a ⟦secret.KEY⟧");
    let forged = self::masker("secret.KEY", "hunter2").mask(&screen("text 0,0,90,20 \"⟦secret.KEY⟧\""));
    assert_eq!(forged.elements[0].text.as_deref(), Some("[secret.KEY⟧"));
}

#[test]
fn a_secret_split_over_a_row_and_a_password_are_masked_and_painted_over() {
    let screen = screen(
        r#"
        text 0,0,40,20 "40"
        text 50,0,40,20 "71"
        secure_text_field 0,100,400,40 =••••
        text 0,200,400,40 "Welcome""#,
    );
    let masked = masker("secret.PIN", "4071").mask(&screen);
    assert_eq!(masked.elements[1].text.as_deref(), Some("⟦secret.PIN⟧"));
    assert_eq!(masked.elements[2].value.as_deref(), Some("⟦password⟧"));
    assert_eq!(areas(&masked), screen.elements[..3].iter().map(|element| element.bounds).collect::<Vec<_>>());
}

#[test]
fn a_secret_is_masked_when_escaped_twice_typeset_or_punctuated() {
    for (secret, spelling) in [
        ("ann@shop.example", "ann%2540shop.example"),
        ("a\"b c", r#"a\\\"b%2520c"#),
        ("o'neil-smith", "O’Neil\u{2011}Smi\u{ad}th"),
        ("5551234567", "555) 123.4567"),
    ] {
        assert_eq!(masker("secret.KEY", secret).scrub(spelling), "⟦secret.KEY⟧");
    }
    assert_eq!(masker("secret.PIN", "1250").scrub("12.50"), "12.50");
}

#[test]
fn a_secret_that_wraps_over_the_edge_of_the_screen_is_masked() {
    let screen = screen("text 0,780,90,20 \"correct\"\ntext 0,800,90,20 \"horse\" continues");
    assert!(masker("secret.KEY", "correct horse").mask(&screen).elements.iter().all(|element| element.masked));
}

#[test]
fn the_secrets_that_are_forgotten_are_the_oldest_and_not_the_shortest() {
    let mut masker = Masker::default();
    for number in 10..50 {
        assert!(masker.learn("secret.KEY", &format!("token{number}")));
    }
    assert!(masker.learn("secret.PIN", "4071"));
    masker.begin("", Vec::new());
    assert_eq!(masker.scrub("4071, token49, token10"), "⟦secret⟧, ⟦secret⟧, token10");
}
