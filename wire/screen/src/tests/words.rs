use proptest::{prelude::*, test_runner::RngSeed};

use super::screen;
use crate::{
    Tree, lines,
    text::{fold, has_words, may_have_words, quote},
};

#[test]
fn text_matches_by_whole_words_in_any_case() {
    for (line, needle, matches) in [
        ("Total 29.99", "29", false),
        ("Total $29.99", "29.99", true),
        ("Unpaid", "paid", false),
        ("12 items left", "2 items", false),
        ("can’t save", "can", false),
        ("Can’t  save\u{a0}— sorry", "can't save - SORRY", true),
        ("STRASSE", "straße", true),
        ("Zoe\u{308}", "zoë", true),
        ("\u{200f}שלום\u{200e}!", "שלום", true),
        ("\u{e001} Home", "home", true),
        ("保存しました", "保存", true),
        ("ログインボタン", "ログイン", true),
        ("บันทึกแล้ว", "แล้ว", true),
        ("👍🏽", "👍", false),
        ("anything", "", false),
    ] {
        assert_eq!(has_words(line, needle), matches, "{needle} in {line}");
    }
}

#[test]
fn text_runs_on_across_one_row_but_not_to_the_next_or_past_what_is_hidden() {
    let screen = screen(
        r#"
        text 0,0,50,20 "Total"
        text 300,0,10,20 "$"
        text 310,0,30,20 "29"
        text 0,30,20,20 "2"
        text 30,30,20,20 "dozen" covered
        text 60,30,50,20 "eggs"
        text 0,60,99,40 "Wi-Fi\nConnected""#,
    );
    let tree = Tree::new(&screen);
    let found = |text, exact| {
        lines::search(&lines::lines(&tree, |index| tree.is_visible(index)), text, exact).map(|line| line.text)
    };
    assert_eq!(found("total $29", false).as_deref(), Some("Total $29"));
    assert_eq!((found("29 2", false), found("2 eggs", false)), (None, None));
    assert_eq!((found("connected", true).as_deref(), found("Wi", true)), (Some("Connected"), None));
}

#[test]
fn a_number_is_one_word_with_its_sign_and_its_separators() {
    let answers = |cases: &[(&str, &str)], answer: (bool, bool)| {
        for (line, needle) in cases {
            assert_eq!((has_words(line, needle), may_have_words(line, needle)), answer, "{needle} in {line}");
        }
    };
    #[rustfmt::skip]
    answers(&[
        ("Balance -50", "50"), ("Balance −50", "50"), ("Balance–x –50", "50"), ("Balance:-50", "50"), ("余额-50", "50"),
        ("Balance−50", "50"), ("-$50", "$50"), ("-$50", "50"), ("$-50", "50"), ("-R$\u{a0}50", "50"), ("CHF-50", "50"),
        ("-50 points", "50 points"), ("-.5", "5"), ("Only $.50", "50"), ("10-50", "-50"), ("ORD-50", "-50"),
        ("1,250", "250"), ("1.250", "1"), ("1’250", "250"), ("1\u{a0}250 points", "250 points"),
        ("1\u{202f}250", "1"), ("12\u{2009}250,50", "250,50"), ("1\u{a0}250円", "250円"), ("١٬٢٥٠", "٢٥٠"),
    ], (false, false));
    #[rustfmt::skip]
    answers(&[
        ("Balance ($50.00)", "$50.00"), ("(1,250.00)", "1,250.00"), ("$(50)", "50"), ("(50 €)", "50 €"),
        ("50.00-", "50.00"), ("Balance − 50", "50"), ("1 250 €", "250 €"), ("1 000 points", "1"),
        ("2 250 125 views", "125 views"),
    ], (false, true));
    #[rustfmt::skip]
    answers(&[
        ("Balance −50", "-50"), ("-$50", "-$50"), ("1\u{202f}250 points", "1 250 points"), ("($50.00)", "($50.00)"),
        ("2024-01-50", "50"), ("2024-01-50", "2024"), ("10–50", "50"), ("$10-$50", "$50"), ("10%-50%", "50%"),
        ("5月-6月", "6月"), ("10 − 5", "5"), ("ORD-900", "900"), ("- 50", "50"), ("Tea - $5", "$5"), ("+50", "50"),
        ("Room 5 250 guests", "250 guests"), ("Room 5 250 guests", "room 5"), ("2024\u{a0}250", "250"),
        ("50\u{a0}€", "50"), ("Inbox (50)", "50"), ("€ 50,-", "50"), ("No.5", "5"), ("-50 then 50", "50"),
    ], (true, true));
}

#[test]
fn text_that_runs_over_several_boxes_takes_each_whole() {
    let found = |drawing: &str, text: &str| {
        lines::search(&lines::lines(&Tree::new(&screen(drawing)), |_| true), text, false).map(|line| line.elements)
    };
    let row = r#"
        text 0,0,50,20 "Last order"
        text 100,0,50,20 "Placed orders:"
        text 200,0,50,20 "-5"
        text 300,0,50,20 "today!""#;
    for text in ["order placed", "last order placed", "order placed orders", "orders: -5", "5 today"] {
        assert_eq!(found(row, text), None, "{text}");
    }
    let all = lines::lines(&Tree::new(&screen(row)), |_| true);
    assert!(lines::search_any_reading(&all, "last order placed").is_some(), "nor is it absent");
    assert!(lines::search_any_reading(&all, "last placed").is_none());
    assert_eq!(found(row, "placed"), Some(vec![1]));
    assert_eq!(found(row, "Placed orders: -5 today"), Some(vec![1, 2, 3]));
    for flag in ["inline", "continues"] {
        let sentence = row.replace("orders:\"", &format!("orders:\" {flag}"));
        assert_eq!(found(&sentence, "order placed"), Some(vec![0, 1]));
    }
}

#[test]
fn quoted_text_cannot_move_a_terminal() {
    assert_eq!(quote("a\x1b[2J\n\u{202e}b"), r#""a\u{1b}[2J\n\u{202e}b""#);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_text_that_a_reader_can_see_matches_itself(text in "\\PC{1,12}") {
        prop_assert_eq!(has_words(&text, &text), !fold(&text).is_empty());
    }
}
