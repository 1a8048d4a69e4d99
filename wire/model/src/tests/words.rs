use proptest::{prelude::*, test_runner::RngSeed};

use super::screen;
use crate::{
    screen::{Tree, lines},
    template::{Piece, fill, join},
    text::{fold, fold_case, has_words, quote},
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
        assert_eq!(has_words(&fold_case(line), &fold_case(needle)), matches, "{needle} in {line}");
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
fn quoted_text_cannot_move_a_terminal() {
    assert_eq!(quote("a\x1b[2J\n\u{202e}b"), r#""a\u{1b}[2J\n\u{202e}b""#);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_value_stays_text_whatever_it_and_its_neighbours_hold(before in "[${}a]{0,6}", value in "[${}a]{0,6}", after in "[${}a]{0,6}") {
        let template = join(&[Piece::Text(&before), Piece::Name("a"), Piece::Text(&after)]);
        prop_assert_eq!(fill(&template, |_| Some(value.clone())), Ok(format!("{before}{value}{after}")));
    }

    #[test]
    fn any_text_that_a_reader_can_see_matches_itself(text in "\\PC{1,12}") {
        prop_assert_eq!(has_words(&fold_case(&text), &fold_case(&text)), !fold(&text).is_empty());
    }
}
