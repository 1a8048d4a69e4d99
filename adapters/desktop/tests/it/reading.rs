//! What a read of real toolkits has in it, and what it doubts.

use tapproof_driver::Primitive;
use tapproof_screen::{Element, Role, Screen, Visibility, doubt::DoubtKind};
use tapproof_types::geometry::Direction;

use crate::seat::{Seat, dump};

#[tokio::test]
#[ignore = "needs Xvfb and mate-calc"]
async fn a_display_with_a_rare_role_is_read() {
    let mut seat = Seat::with("mate-calc").await;
    seat.tap(&["5", "multiply", "9", "result"]).await;
    assert!(seat.sees("45").await.role.is_field());
    assert_eq!(seat.driver.observe().await.unwrap().doubts, []);
}

#[tokio::test]
#[ignore = "needs Xvfb, and Python's bindings for GTK 3 and 4"]
async fn spinners_canvases_status_bars_and_long_texts_are_read_as_a_person_sees_them() {
    for version in [3, 4] {
        let program = format!("/usr/bin/python3 {}/tests/widgets.py {version}", env!("CARGO_MANIFEST_DIR"));
        let mut seat = Seat::with(&program).await;
        seat.sees("3 files copied").await;
        let screen = seat.until("the top of the text", |screen| shows(screen, "Line 1", "Line 200")).await;
        assert!(!is_busy(&screen), "GTK {version}: {}", dump(&screen));
        let doubts = Vec::from_iter(screen.doubts.iter().map(|doubt| (doubt.kind, doubt.area.unwrap().height)));
        assert_eq!(doubts, [(DoubtKind::UnreadArea, 200)], "GTK {version}");

        let point = line(&screen, "Line 1").unwrap().bounds.centre();
        seat.act(Primitive::Wheel { point, direction: Direction::Down, notches: 10 }).await;
        let has_left =
            |screen: &Screen| line(screen, "Line 1").filter(|it| it.visibility == Visibility::OffScreen).map(drop);
        seat.until("the first line to leave", has_left).await;

        seat.tap(&["Work"]).await;
        seat.sees("Back page").await;
        let screen = seat.until("a sign of work", |screen| is_busy(screen).then(|| screen.clone())).await;
        let is_doubted = screen.doubts.iter().any(|doubt| doubt.kind == DoubtKind::UnknownVisibility);
        assert_eq!(line(&screen, "Front page").is_some(), is_doubted, "GTK {version}: {}", dump(&screen));
    }
}

fn line<'s>(screen: &'s Screen, text: &str) -> Option<&'s Element> {
    screen.elements.iter().find(|it| it.text.as_deref().is_some_and(|all| all.lines().any(|line| line == text)))
}

fn shows(screen: &Screen, seen: &str, unseen: &str) -> Option<Screen> {
    let visibilities = [line(screen, seen)?.visibility, line(screen, unseen)?.visibility];
    (visibilities == [Visibility::Visible, Visibility::OffScreen]).then(|| screen.clone())
}

fn is_busy(screen: &Screen) -> bool {
    let is_spinner = |it: &Element| matches!(it.role, Role::Activity | Role::Progress) && it.value.is_none();
    screen.elements.iter().any(|it| it.visibility == Visibility::Visible && is_spinner(it))
}
