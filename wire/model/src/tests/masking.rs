use super::screen;
use crate::{
    mask::{Masker, areas},
    text::{printable, shorten},
};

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

#[test]
fn no_part_of_a_secret_is_left_wherever_a_text_was_cut() {
    let masker = masker("secret.KEY", "my h@rse, battery staple");
    for spelling in ["my h@rse, battery staple", "MY H%40RSE,\nbat tery\tstaple"] {
        let text = format!("10 {spelling} 20 30");
        for longest in 0..=text.len() {
            let said = masker.scrub(&printable(&shorten(&text, longest)));
            let rest = said.replace("⟦secret.KEY⟧", "").replace("(cut)", "");
            assert!(!rest.contains(char::is_alphabetic), "{said}");
        }
    }
    let cut = shorten("typed my h@rse, battery staple", 26);
    assert_eq!(masker.scrub(&format!("{cut} | {cut}!")), "typed ⟦secret.KEY⟧ …(cut) | typed ⟦secret.KEY⟧ …(cut)!");
}

#[test]
fn words_that_only_end_as_a_secret_begins_are_left() {
    let masker = masker("secret.KEY", "hunter2");
    assert_eq!(masker.scrub(&shorten("done with everything", 12)), "done with …(cut)");
    assert_eq!(masker.scrub("Join the hunt …"), "Join the hunt …");
}

#[test]
fn a_secret_is_masked_after_its_control_characters_were_spelt_out() {
    for secret in ["open\r\n\tsesame", "open\u{b}sesame", "open\u{1b}\u{202e}sesame"] {
        assert_eq!(masker("secret.KEY", secret).scrub(&printable(secret)), "⟦secret.KEY⟧");
    }
}

#[test]
fn a_text_without_spaces_keeps_its_start_when_it_is_cut_and_shows_nothing_of_a_secret() {
    let (lead, masker) = (format!("https://shop.example/{}?key=", "x".repeat(80)), masker("secret.KEY", "qü’z&ww"));
    let address = format!("{lead}q%C3%BC%E2%80%99z%26ww");
    for longest in lead.len()..address.len() {
        let said = masker.scrub(&shorten(&address, longest)).replace("⟦secret.KEY⟧", "");
        assert_eq!(said, format!("{lead} …(cut)"), "cut at {longest}");
    }
}
