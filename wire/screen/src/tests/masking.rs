use super::screen;
use crate::{
    ErrorSource, FailedRequest, Request, RequestFailure, ScriptError, Work,
    doubt::{Doubt, DoubtKind},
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

    let mut scrolled = masked.clone();
    scrolled.elements.iter_mut().for_each(|element| element.visibility = crate::Visibility::OffScreen);
    (scrolled.elements[0].bounds.y, scrolled.elements[1].bounds.y) = (-15, -25);
    assert_eq!(Vec::from_iter(areas(&scrolled).iter().map(|area| area.height)), [5, 40], "what is in view of each");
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
fn the_secrets_that_are_forgotten_are_the_oldest_and_codes_do_not_count() {
    let mut masker = masker("secret.KEY", "oldest");
    assert!(masker.learn("secret.PIN", "4071"));
    for number in 1_000..1_999 {
        assert!(masker.learn("secret.KEY", &format!("k{number}")));
    }
    (0..40).for_each(|number| masker.learn_code("totp.SEED", &format!("9000{number:02}")));
    masker.begin(Vec::new());
    assert_eq!(masker.scrub("oldest, 4071, k1998, 900039, 900000"), "oldest, ⟦secret⟧, ⟦secret⟧, ⟦secret⟧, 900000");
}

#[test]
fn any_twelve_characters_in_a_row_of_a_secret_are_masked() {
    for secret in ["tok_9fK2mQ7xLp04ZrT8vBn1", "3f2b-91c4-77de-a0b5-c8e1", "ünï 密码 pass%41&lt;\\n word"] {
        let (masker, chars) = (masker("secret.KEY", secret), Vec::from_iter(secret.chars()));
        for run in chars.windows(12).map(String::from_iter) {
            let left = masker.scrub(&format!("[{run}]")).replace("⟦secret.KEY⟧", "");
            assert!(!left.contains(char::is_alphanumeric), "{run} left {left}");
        }
    }
    assert_eq!(masker("secret.KEY", "tok_9fK2mQ7xLp04ZrT8vBn1").scrub("tok_9fK2mQ7"), "tok_9fK2mQ7");
}

#[test]
fn a_secret_is_masked_in_hex_and_wherever_it_stands_in_base64() {
    use data_encoding::{BASE64, BASE64URL_NOPAD, HEXUPPER};
    for secret in ["hunter2", "a?b>c~d?e>f~g?h>i~j"] {
        let masker = masker("secret.KEY", secret);
        assert_eq!(masker.scrub(&HEXUPPER.encode(secret.as_bytes())), "⟦secret.KEY⟧");
        for (before, base64) in ["", "a", "a:"].into_iter().flat_map(|own| [(own, BASE64), (own, BASE64URL_NOPAD)]) {
            let scrubbed = masker.scrub(&base64.encode(format!("{before}{secret}!").as_bytes()));
            let (start, end) = scrubbed.split_once("⟦secret.KEY⟧").unwrap();
            assert!(start.len() <= 4 && end.len() <= 5, "{scrubbed}");
        }
    }
}

#[test]
fn a_field_that_garbled_a_secret_shows_none_of_it() {
    let (screen, mut masker) =
        (screen("text_field 0,0,300,40 =abcdefghijklm?opq"), masker("secret.KEY", "abcdefghijklmnopq"));
    masker.learn_field(&screen.elements[0], "secret.KEY");
    assert_eq!(masker.mask(&screen).elements[0].value.as_deref(), Some("⟦secret.KEY⟧"));
}

#[test]
fn secrets_with_runs_in_common_keep_their_own_markers() {
    let mut masker = masker("secret.A", "automation-account-1");
    assert!(masker.learn("secret.B", "automation-account-2") && masker.learn("secret.C", "---"));
    assert_eq!(masker.scrub("automation-account-1, automation-account-2, ---"), "⟦secret.A⟧, ⟦secret.B⟧, ⟦secret.C⟧");
}

#[test]
fn the_domain_of_an_address_is_masked_only_with_the_rest_of_it() {
    let address = masker("secret.KEY", "ann.smith@shop.example.com");
    assert_eq!(address.scrub("ann.smith%40shop.example.com"), "⟦secret.KEY⟧");
    assert_eq!(address.scrub("ann.smith@sh…"), "⟦secret.KEY⟧…");
    assert_eq!(address.scrub("help@shop.example.com"), "help@shop.example.com");
    let link = masker("secret.KEY", "otpauth://totp/Example%20Company?secret=GEZDGNBVGY3TQOJQ");
    assert_eq!(link.scrub("Example Company: GEZD GNBV GY3T QOJQ"), "Example Company: ⟦secret.KEY⟧");
}

#[test]
fn a_secret_in_short_lines_and_in_what_a_screen_says_of_itself_is_masked() {
    let mut screen = screen("text 0,0,90,20 \"tok_9fK2\"\ntext 0,30,90,20 \"mQ7xLp04\"\ntext 0,60,90,20 \"Done\"");
    let secret = "tok_9fK2mQ7xLp04";
    screen.doubts.push(Doubt::new(DoubtKind::AppError, secret).hint(secret));
    (screen.elements[2].key, screen.pending) = (Some(secret.to_owned()), vec![Work::named(secret)]);
    let request = Request { method: secret.to_owned(), url: secret.to_owned(), query: String::new() };
    screen.failed_writes.push(FailedRequest {
        request,
        failure: RequestFailure::Network(secret.into()),
        own_site: true,
        page_left: false,
    });
    screen.errors.push(ScriptError { message: secret.to_owned(), source: ErrorSource::Input });
    let masked = masker("secret.KEY", secret).mask(&screen);
    assert_eq!(Vec::from_iter(masked.elements.iter().map(|element| element.masked)), [true, true, false]);
    let json = serde_json::to_string(&masked).unwrap();
    assert!(!json.contains("9fK2") && !json.contains("mQ7x"), "{json}");
}

#[test]
fn a_long_text_of_near_misses_neither_hides_a_secret_nor_stalls_the_search() {
    let masker = masker("secret.KEY", &format!("{}b", "a".repeat(2_000)));
    for piece in ["a", "aaaaaaaaaaa!", "&#", "\\", "%25", "://a:", "%3A%2F%2F%3A", "⟦secret⟧", "a …(cut)"] {
        let scrubbed = masker.scrub(&format!("{}, @, aaaaaaaaaaab", piece.repeat(100_000 / piece.len())));
        assert!(scrubbed.ends_with(", @, ⟦secret.KEY⟧"), "{piece}");
    }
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
