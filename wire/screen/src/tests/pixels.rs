use serde_json::json;

use super::{screen, selector};
use crate::{
    Tree,
    act::{Use, choose},
    lines,
    mask::Masker,
    selector::suggest_in,
};

const GAME: &str = r#"
    image 0,0,400,300 #game clickable
      text 10,10,80,20 "Payment" pixels
      text 160,10,80,20 "accepted" pixels
      text 10,50,60,20 "Score" pixels
      text 80,50,20,20 "3" pixels
      text 200,100,20,20 "3" pixels
      button 300,200,40,40 ~Score pixels"#;

#[test]
fn words_from_pixels_join_only_where_no_word_can_have_been_missed_between_them() {
    let screen = screen(GAME);
    let lines = lines::lines(&Tree::new(&screen), |_| true);
    assert!(lines::search(&lines, "Score 3", true).is_some());
    assert!(lines::search(&lines, "Payment accepted", false).is_none());
}

#[test]
fn a_caption_answers_only_to_label_and_pixels_have_no_states() {
    let screen = screen(GAME);
    let (tree, find) = (Tree::new(&screen), |json| selector(json).find(&Tree::new(&screen)));
    assert_eq!(choose(&tree, &selector(json!({"text": "Score"})), Use::Tap), Ok(3));
    assert_eq!(find(json!({"label": "Score", "role": "button"})), [6]);
    assert_eq!(suggest_in(&tree, 6).find(&tree), [6]);
    assert_eq!(find(json!({"text": "3"})), [4, 5], "a canvas that takes clicks is not one control");
    assert_eq!(find(json!({"text": "Score", "enabled": true})), [0; 0]);
}

#[test]
fn a_secret_that_was_misread_is_masked_all_the_same() {
    let mut masker = Masker::default();
    assert!(masker.learn("secret.KEY", "hunter2-Blue"));
    let drawing = r#"
        text 0,0,90,20 "Hi hunterZ-8lue!" pixels
        text 0,30,90,20 "nter2-Bl" pixels
        text 0,60,90,20 "Hi hunter2-Blue" pixels
        text 0,90,90,20 "Blue" pixels
        text 0,120,90,20 "hunterZ-8lue""#;
    let texts: Vec<String> = masker.mask(&screen(drawing)).elements.into_iter().filter_map(|it| it.text).collect();
    assert_eq!(texts, ["⟦secret.KEY⟧", "⟦secret.KEY⟧", "Hi ⟦secret.KEY⟧", "Blue", "hunterZ-8lue"]);
}
