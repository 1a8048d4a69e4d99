use serde_json::json;

use super::{screen, selector};
use crate::{Tree, selector::suggest_in};

const SHOP: &str = r#"
    heading 0,0,400,40 "Basket" #com.shop:id/title
    list 0,40,400,200
      cell 0,40,400,50
        checkbox 0,40,40,50
        text 50,40,100,50 "Tea"
        button 300,40,100,50 "Remove"
      cell 0,90,400,50
        checkbox 0,90,40,50
        text 50,90,100,50 "Jam"
        button 300,90,100,50 "Remove"
      cell 0,140,400,50
        text 50,140,100,50 "Gift"
    button 0,300,400,60 @Pay disabled
      text 150,310,100,20 "Pay"
      text 150,330,100,20 "by card"
    group 0,400,400,60 @Wi-Fi clickable
    text 0,500,100,20 "Saved" transparent"#;

#[test]
fn each_key_narrows_the_matches() {
    let screen = screen(SHOP);
    let tree = Tree::new(&screen);
    for (keys, found) in [
        (json!({"id": "title"}), vec![0]),
        (json!({"id": "com.shop:id/title"}), vec![0]),
        (json!({"text": "basket"}), vec![]),
        (json!({"contains": "ask"}), vec![0]),
        (json!({"matches": "^(Tea|Jam)$"}), vec![4, 8]),
        (json!({"text": "Remove"}), vec![5, 9]),
        (json!({"text": "Remove", "nth": 1}), vec![9]),
        (json!({"text": "Remove", "near": {"text": "Jam"}}), vec![9]),
        (json!({"text": "Remove", "near": {"text": "Gift"}}), vec![]),
        (json!({"text": "Remove", "within": {"role": "cell", "text": "Tea"}}), vec![5]),
        (json!({"text": "Remove", "below": {"text": "Tea"}}), vec![9]),
        (json!({"text": "Remove", "above": {"text": "Jam"}}), vec![5]),
        (json!({"role": "button", "right_of": {"text": "Tea"}}), vec![5]),
        (json!({"role": "checkbox", "left_of": {"text": "Jam"}}), vec![7]),
        (json!({"text": "Pay"}), vec![13]),
        (json!({"text": "Pay by card"}), vec![12]),
        (json!({"text": "Pay", "enabled": true}), vec![]),
        (json!({"label": "Wi-Fi", "clickable": true}), vec![15]),
        (json!({"text": "Saved"}), vec![]),
        (json!({"nth": 4}), vec![4]),
    ] {
        assert_eq!(selector(keys.clone()).find(&tree), found, "{keys}");
    }
}

#[test]
fn the_selector_suggested_for_any_element_finds_just_it() {
    let screen = screen(SHOP);
    let tree = Tree::new(&screen);
    for index in tree.indices() {
        let found: Vec<usize> =
            suggest_in(&tree, index).find(&tree).into_iter().map(|found| tree.unit(found)).collect();
        assert_eq!(found, [tree.unit(index)]);
    }
    assert_eq!(suggest_in(&tree, 9).to_string(), r#"{text: "Remove", role: button, near: "Jam"}"#);
}

#[test]
fn a_ref_goes_stale_with_its_name_or_its_row_and_not_with_the_rest_of_the_screen() {
    let reference = Tree::new(&screen(SHOP)).refs()[9].clone();
    let finds = |drawing: String| selector(json!({ "ref": reference })).find(&Tree::new(&screen(&drawing)));
    assert_eq!(finds(SHOP.replace("Basket", "Basket (2)").replace("Tea", "Coffee")), [9]);
    assert!(finds(SHOP.replace("Jam", "Ham")).is_empty());
    assert!(finds(SHOP.replace("Remove", "Delete account")).is_empty());
}

#[test]
fn a_link_is_the_caption_only_of_the_field_beside_it() {
    let screen = screen(
        r#"
        cell 0,0,100,40
          link 0,10,80,20 "Title"
        cell 100,0,300,40
          text_field 100,0,300,40
        link 0,40,80,20 "Help"
        text_field 0,60,400,40"#,
    );
    let fields = |text: &str| selector(json!({ "text": text })).find_fields(&Tree::new(&screen));
    assert_eq!((fields("Title"), fields("Help")), (vec![3], vec![4]));
}
