use serde_json::json;

use super::{screen, selector};
use crate::Tree;

/// The ids of the controls of this role that are near each anchor, joined by spaces; `-` where there is none.
fn near(drawing: &str, role: &str, anchors: &[&str]) -> String {
    let screen = screen(drawing);
    let tree = Tree::new(&screen);
    let ids = |anchor: &&str| {
        let found = selector(json!({"role": role, "near": {"text": anchor}})).find(&tree);
        let ids: Vec<&str> = found.iter().filter_map(|&index| tree.get(index).identifier.as_deref()).collect();
        if ids.is_empty() { "-".to_owned() } else { ids.join("+") }
    };
    anchors.iter().map(ids).collect::<Vec<_>>().join(" ")
}

fn buttons(drawing: &str) -> String {
    near(drawing, "button", &["Socks", "Shoes"])
}

#[test]
fn a_lone_match_in_another_row_is_not_near() {
    let rows = r#"
        text 0,0,50,20 "Socks"
        group 0,30,400,40
          text 0,40,50,20 "Shoes"
          button 300,30,90,40 #shoes"#;
    assert_eq!(buttons(rows), "- shoes");
    assert_eq!(buttons(&rows.replace("0,0,50,20", "30,-20,50,40")), "- shoes", "indented and wrapped");
    assert_eq!(buttons(&rows.replace("text 0,40", "link 0,40")), "- shoes");
    let flat = "text 0,0,50,20 \"Socks\"\ntext 0,40,50,20 \"Shoes\"\nbutton 300,30,90,40 #shoes";
    assert_eq!(buttons(flat), "- shoes");
}

#[test]
fn a_match_in_the_next_card_of_a_grid_is_not_near() {
    let grid = r#"
        list 0,0,400,100
          group 0,0,190,100
            heading 0,0,50,24 "Socks"
            text 0,30,50,20 "Warm"
          group 200,0,190,100
            heading 200,0,50,24 "Shoes"
            text 200,30,50,20 "Dry"
            button 200,55,90,40 #shoes"#;
    for grid in [grid.to_owned(), grid.replace("group", "cell"), grid.replace("heading", "text")] {
        assert_eq!(near(&grid, "button", &["Socks", "Warm", "Shoes", "Dry"]), "- - shoes shoes", "{grid}");
    }
    let flat = "text 0,0,50,20 \"Socks\"\ntext 200,0,50,20 \"Shoes\"\nbutton 200,30,90,40 #shoes";
    assert_eq!(buttons(flat), "- shoes");
}

#[test]
fn a_table_row_is_one_item_with_or_without_an_element_for_it() {
    let table = r#"
        table 0,0,400,120
          cell 0,0,400,40
            cell 0,0,200,40 "Socks"
          cell 0,40,400,80
            cell 0,40,200,80
              text 0,40,50,20 "Shoes"
            cell 200,40,200,80
              text 200,40,50,20 "In stock"
              button 200,70,90,40 #shoes"#;
    assert_eq!(buttons(table), "- shoes");
    let cells = r#"
        table 0,0,400,80
          cell 0,0,200,40 "Socks"
          cell 0,40,200,40 "Shoes"
          cell 200,40,200,40
            button 200,40,90,40 #shoes"#;
    assert_eq!(buttons(cells), "- shoes");
}

#[test]
fn a_nested_row_and_what_follows_the_list_are_not_near() {
    let thread = r#"
        cell 0,0,400,80
          text 0,0,50,20 "Socks"
          list 20,30,380,40
            cell 20,30,380,40
              text 20,40,50,20 "Shoes"
              button 300,30,90,40 #shoes"#;
    assert_eq!(buttons(thread), "- shoes");
    let footer = r#"
        group 0,0,400,20
          text 0,0,50,20 "Socks"
          text 300,0,50,20 "$5"
        group 0,30,400,20
          text 0,30,50,20 "Shoes"
          text 300,30,50,20 "$9"
        button 0,60,90,40 #all"#;
    assert_eq!((buttons(footer), buttons(&footer.replace("group", "cell"))), ("- -".into(), "- -".into()));
}

#[test]
fn items_with_no_container_run_from_one_title_to_the_next() {
    let page = r#"
        text 0,0,50,20 "Hat"
        button 0,25,90,40 #hat
        text 0,66,50,20 "Socks"
        text 0,90,50,20 "Shoes"
        button 0,120,90,40 #shoes
        text 0,161,50,20 "Cap""#;
    for page in [page.to_owned(), page.replace("text", "heading")] {
        assert_eq!(near(&page, "button", &["Hat", "Socks", "Shoes", "Cap"]), "hat - shoes -", "{page}");
    }
}

#[test]
fn a_caption_beside_or_above_its_field_is_near_it() {
    let above = r#"
        text 0,0,50,20 "Name"
        text_field 0,28,400,40 #name
        text 0,70,50,20 "Email"
        text 0,92,50,20 "We keep it private"
        text_field 0,120,400,40 #email"#;
    let plain = above.replace("        text 0,92,50,20 \"We keep it private\"\n", "");
    assert_eq!(near(&plain, "text_field", &["Name", "Email"]), "name email");
    assert_eq!(near(&above.replace("0,92,50,20", "0,92,50,15"), "text_field", &["Name", "Email"]), "name email");
    let beside = r#"
        text 0,10,50,20 "Name"
        text_field 90,0,300,40 #name
        text 0,50,50,20 "Email"
        text_field 90,40,300,40 #email"#;
    assert_eq!(near(beside, "text_field", &["Name", "Email"]), "name email");
}

#[test]
fn a_cards_title_is_near_its_button_whatever_else_the_card_says() {
    let card = |top: i32, title: &str, footer: &str| {
        let (middle, foot) = (top + 25, top + 50);
        format!(
            r#"
            group 0,{top},400,100
              {title} 0,{top},50,20 "T{top}"
              text 0,{middle},90,20 "Warm"
              group 0,{foot},400,40
                text 0,{foot},50,20 "{footer}"
                button 300,{foot},90,40 #b{top}"#
        )
    };
    assert_eq!(near(&card(0, "heading", "In stock"), "button", &["T0"]), "b0");
    assert_eq!(near(&card(0, "text", "$5"), "button", &["T0"]), "b0");
    let both = card(0, "text", "In stock") + &card(110, "text", "In stock");
    assert_eq!(near(&both, "button", &["T0", "T110"]), "b0 b110");
    assert_eq!(near(&card(0, "text", "In stock").replacen("group", "cell", 1), "button", &["T0"]), "b0");
}

#[test]
fn another_rows_title_counts_however_it_is_set() {
    for (first, second) in [("text 0,0,50,28", "text"), ("text 0,0,50,20", "heading"), ("heading 0,0,50,20", "text")] {
        let rows = format!(
            r#"
            group 0,0,400,28
              {first} "Socks"
            group 0,30,400,40
              {second} 0,40,50,20 "Shoes"
              button 300,30,90,40 #shoes"#
        );
        assert_eq!(buttons(&rows), "- shoes", "{rows}");
    }
}

#[test]
fn a_footers_other_controls_are_not_its_title() {
    let dialog = r#"
        alert 0,0,400,100
          text 0,0,50,20 "Socks"
          group 0,50,400,40
            link 0,60,50,20 "Cancel"
            button 300,50,90,40 #ok"#;
    assert_eq!(near(dialog, "button", &["Socks"]), "ok");
    let card = r#"
        group 0,0,400,100
          text 0,0,50,20 "Socks"
          group 0,50,400,40
            button 0,50,90,40
              text 0,60,50,20 "Cancel"
            switch 300,50,90,40 #ok"#;
    assert_eq!(near(card, "switch", &["Socks"]), "ok");
}
