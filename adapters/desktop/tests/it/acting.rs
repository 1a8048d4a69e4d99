//! The mouse and the keyboard reach real apps where they are aimed.

use std::time::Duration;

use tapproof_desktop::DesktopSettings;
use tapproof_driver::Primitive;
use tapproof_plan::Button;
use tapproof_screen::{Element, Role, Screen, Visibility, act::read_back::focused_field};
use tapproof_types::{
    error::Code,
    geometry::{Direction, Point},
};

use crate::seat::{Seat, click, dump, launch, settings};

#[tokio::test]
#[ignore = "needs Xvfb and two calculators"]
async fn both_toolkits_are_clicked_rightly_on_a_high_density_display() {
    let apps = settings(&[("gtk3", "exec galculator"), ("gtk4", "exec gnome-calculator")]);
    let mut seat = Seat::open(DesktopSettings { scale: 2, ..apps }).await;
    seat.act(launch("gtk3")).await;
    seat.tap(&["5", "*", "9", "="]).await;
    seat.sees("45").await;

    seat.act(launch("gtk4")).await;
    seat.tap(&["7", "×", "6", "="]).await;
    seat.sees("42").await;
    let screen = seat.driver.observe().await.unwrap();
    assert_eq!((screen.size.width, screen.app.as_ref().unwrap().app_id.as_str()), (2560, "gtk4"));
    assert!(
        !screen.truncated && !dump(&screen).contains("Gtk") && !dump(&screen).contains("\"45\""),
        "{}",
        dump(&screen)
    );
    let (point, _) = seat.aim("Undo").await;
    seat.act(Primitive::Hover { point }).await;
    seat.sees("Undo [Ctrl+Z]").await;
    seat.tap(&["Basic", "Advanced"]).await;
    seat.sees("cos").await;
}

#[tokio::test]
#[ignore = "needs Xvfb and galculator"]
async fn a_menu_covers_and_a_stale_tap_is_refused() {
    let mut seat = Seat::with("galculator").await;
    let (point, key) = seat.aim("7").await;
    seat.tap(&["View"]).await;
    assert_eq!(seat.sees("Basic Mode").await.checked, Some(true));
    let screen = seat.driver.observe().await.unwrap();
    let beneath = screen.elements.iter().find(|element| element.name() == Some("C")).unwrap();
    assert_eq!(beneath.visibility, Visibility::Covered, "{}", dump(&screen));
    seat.tap(&["Scientific Mode"]).await;
    seat.sees("sin").await;
    assert_eq!(seat.refusal(Primitive::Tap { point, times: 1, hold: None, key }).await, Code::StaleObservation);
}

#[tokio::test]
#[ignore = "needs Xvfb and mousepad"]
async fn an_editor_takes_unicode_chords_and_every_use_of_the_mouse() {
    let mut seat = Seat::with("mousepad").await;
    let page = seat.until("the page", field).await.bounds;
    // More symbols that the layout lacks than it has spare keys.
    let text = "Grüße, ÉCOLE; $(x) <a>|~ «Привет, мир» Ελληνικά 日本語のテキストを入力します 👩‍💻\n+-";
    seat.act(Primitive::Type { text: text.to_owned() }).await;
    seat.sees(text).await;
    seat.press(&["ctrl+home", "shift+end", "+", "-", "left", "forward_delete", "shift+a"]).await;
    seat.sees("+A\n+-").await;

    seat.act(Primitive::Clear { length: 5 }).await;
    seat.act(Primitive::Type { text: "one two".to_owned() }).await;
    seat.sees("one two").await;
    let start = Point { x: page.x + 6, y: page.y + 8 };
    seat.act(click(start, 2)).await;
    seat.press(&["1"]).await;
    seat.sees("1 two").await;
    let (from, duration) = (Point { x: page.x + 300, ..start }, Duration::from_millis(100));
    seat.act(Primitive::Drag { from, to: Point { x: page.x + 1, ..start }, duration }).await;
    seat.press(&["2"]).await;
    seat.sees("2").await;

    seat.act(click(Point { x: page.x + 1, ..start }, 1)).await;
    seat.act(Primitive::Click { point: from, button: Button::Right, times: 1, hold: None, key: None }).await;
    seat.sees("Select All").await;
    seat.press(&["escape", "end"]).await;

    seat.act(Primitive::Type { text: "\n".repeat(60) }).await;
    seat.sees(&format!("2{}", "\n".repeat(60))).await;
    seat.act(Primitive::Wheel { point: page.centre(), direction: Direction::Down, notches: 30 }).await;
    let ends = |screen: &Screen| screen.elements.iter().find_map(|element| element.scroll).map(|it| (it.up, it.down));
    seat.until("the end", |screen| ends(screen).filter(|ends| *ends == (Some(true), Some(false)))).await;
    seat.act(Primitive::Wheel { point: page.centre(), direction: Direction::Up, notches: 30 }).await;
    seat.until("the top", |screen| ends(screen).filter(|ends| *ends == (Some(false), Some(true)))).await;

    // The question whether to save keeps input from the window behind it.
    seat.press(&["ctrl+q"]).await;
    assert!(!seat.sees("Cancel").await.shielded);
    assert!(seat.sees("File").await.shielded);
    assert!(seat.driver.observe().await.unwrap().elements.iter().any(|element| element.role == Role::Alert));
}

#[tokio::test]
#[ignore = "needs Xvfb and mousepad"]
async fn a_row_or_an_option_that_is_scrolled_away_is_not_absent_and_can_be_scrolled_to() {
    let mut seat = Seat::with("sh -c 'for n in $(seq 10 49); do echo $n >note$n.txt; done; exec mousepad'").await;
    seat.until("the page", field).await;
    seat.press(&["ctrl+o"]).await;
    seat.tap(&["Home"]).await;
    let first = seat.sees("note10.txt").await.bounds.centre();
    let last = |screen: &Screen| screen.elements.iter().find(|element| element.name() == Some("note49.txt")).cloned();
    let last = seat.until("the last row", last).await;
    assert!(last.visibility == Visibility::OffScreen && last.bounds.y > first.y, "it lies below: {last:?}");
    seat.act(Primitive::Scroll { from: first, to: Point { y: first.y - 2000, ..first } }).await;
    seat.sees("note49.txt").await;

    // The drop-down opens at the screen's edge, with an arrow over its second option.
    let picker = seat.sees("Text Files").await;
    seat.act(click(picker.bounds.centre(), 1)).await;
    let list = |screen: &Screen| {
        let option = screen.elements.iter().find(|element| element.name() == Some("All Files"))?;
        (option.visibility == Visibility::OffScreen).then_some(screen.elements[option.parent?].bounds.centre())
    };
    let from = seat.until("the option, out of view", list).await;
    seat.act(Primitive::Scroll { from, to: Point { y: from.y - 40, ..from } }).await;
    seat.tap(&["All Files"]).await;
    let chosen = |element: &Element| element.role == Role::Picker && element.value.as_deref() == Some("All Files");
    seat.until("the choice", |screen| screen.elements.iter().any(chosen).then_some(())).await;
}

fn field(screen: &Screen) -> Option<Element> {
    focused_field(screen).map(|index| screen.elements[index].clone())
}
