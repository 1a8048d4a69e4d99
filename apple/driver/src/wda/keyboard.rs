//! Typing, and hiding the keyboard. An iPhone's has no key for that: its Done is the Return key, which submits.

use std::time::Duration;

use serde_json::json;
use tapproof_driver::Undelivered;
use tapproof_screen::{Screen, Visibility};
use tapproof_types::{
    error::{Code, Error},
    geometry::Point,
};

use super::{Wda, act::undelivered, gesture, http::Failure};
use crate::{tree::Node, ui::eventually};

/// What a person would do to be rid of the keyboard without submitting anything.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Dismissal {
    /// An iPad's hide key, or Done in the bar that rides on the keyboard.
    Tap(Point),
    /// A short drag from a blank part of a list, which many apps take as leaving the field.
    Drag(Point),
}

impl Dismissal {
    pub(super) fn of(nodes: &[Node], screen: &Screen) -> Option<Self> {
        let keys = screen.keyboard?;
        let around = |node: &Node| std::iter::successors(node.parent, |&above| nodes[above].parent);
        let main_window = nodes.iter().position(|node| node.kind == "Window");
        let hides_it = |node: &&Node| {
            let is_in = |kind: &str| around(node).any(|above| nodes[above].kind == kind);
            let is_named = |labels: &str| labels.split('|').any(|label| node.label.as_deref() == Some(label));
            // The app's own Done, in its own window, saves or closes something.
            let rides_on_it = || {
                (0..BAR_REACH).contains(&(keys.y - node.frame.centre().y))
                    && around(node).all(|above| Some(above) != main_window)
            };
            let is_key = is_named(HIDE) && is_in("Keyboard");
            node.kind == "Button" && (is_key || (is_named(DONE) && node.visible && is_in("Toolbar") && rides_on_it()))
        };
        let button = nodes.iter().find(hides_it).map(|button| Self::Tap(button.frame.centre()));
        button.or_else(|| blank_spot(screen, keys.y).map(Self::Drag))
    }
}

/// A point in a list where nothing would take the start of a drag for a tap.
fn blank_spot(screen: &Screen, keyboard_top: i32) -> Option<Point> {
    let shown = || screen.elements.iter().filter(|element| element.visibility == Visibility::Visible);
    let list = shown().rfind(|element| element.scroll.is_some() && element.bounds.y < keyboard_top)?.bounds;
    let list = list.intersect(screen.size.rect());
    let heights = (list.y + 2 * DRAG..list.bottom().min(keyboard_top - BAR_REACH)).step_by(10).take(200);
    let mut spots = heights.map(|y| Point { x: list.centre().x, y });
    spots.find(|&spot| !shown().any(|element| element.is_control() && element.bounds.contains(spot)))
}

impl Wda {
    pub(super) async fn hide_keyboard(&mut self) -> Result<(), Undelivered> {
        match self.seen.dismissal.take() {
            Some(Dismissal::Tap(point)) => self.tap(point).await,
            Some(Dismissal::Drag(from)) => {
                let to = Point { y: from.y - DRAG, ..from };
                self.send("/actions", gesture::scroll(from, to)).await.map_err(undelivered)
            }
            None => Err(Undelivered::NotSent(
                Error::new(
                    Code::ActionFailed,
                    "only its Return key hides this keyboard, and that would submit the form",
                )
                .hint("do what a person would: `press_key: action`, or a tap outside the field"),
            )),
        }
    }

    pub(super) async fn type_text(&mut self, text: &str) -> Result<(), Undelivered> {
        // At WebDriverAgent's own 60 keys a second, a busy simulator drops some.
        let typed = self.send("/wda/keys", json!({ "value": [text], "frequency": 30 })).await;
        typed.map_err(|failure| match failure {
            // The message may quote the start of the text, which no masker would know for a secret.
            Failure::Refused { error, .. } => undelivered(Failure::Refused { error, message: "typing failed".into() }),
            other => undelivered(other),
        })
    }

    /// WebDriverAgent's own clearing also takes what is after the cursor.
    pub(super) async fn clear(&mut self, length: usize) -> Result<(), Undelivered> {
        match self.active_element().await {
            Some(field) => self.send(&format!("/element/{}/clear", field.handle), json!({})).await.map_err(undelivered),
            None => self.type_text(&BACKSPACE.repeat(length)).await,
        }
    }

    /// Command-V, which XCTest reports as done whether or not the device took it.
    pub(super) async fn paste(&mut self) -> Result<(), Undelivered> {
        let unfocused = || Undelivered::refused(Code::ElementNotFound, "no field has the focus, so nothing was pasted");
        let field = self.active_element().await.ok_or_else(unfocused)?;
        let keys = json!({ "keys": [{ "key": "v", "modifierFlags": COMMAND }] });
        self.send(&format!("/wda/element/{}/keyboardInput", field.handle), keys).await.map_err(undelivered)?;
        let as_before = (field.node.value, field.node.frame);
        let has_changed = eventually(self, Duration::from_secs(2), |wda| {
            let as_before = as_before.clone();
            Box::pin(
                async move { wda.active_element().await.is_none_or(|it| (it.node.value, it.node.frame) != as_before) },
            )
        });
        let unchanged = Error::new(Code::InputLost, "the field is as it was before the paste")
            .hint("check that the clipboard holds text; before iOS 17, long-press the field and tap Paste");
        has_changed.await.then_some(()).ok_or(Undelivered::Unknown(unchanged))
    }
}

pub(super) const BACKSPACE: &str = "\u{8}";
/// `XCUIKeyModifierCommand`
const COMMAND: u32 = 1 << 4;
/// In points, and well over the ten after which a touch is no tap.
const DRAG: i32 = 30;
/// How far above the keys their suggestions and an app's bar reach.
const BAR_REACH: i32 = 110;
const HIDE: &str = "Hide keyboard|Tastatur ausblenden|Masquer le clavier|Ocultar teclado|キーボードを非表示|隐藏键盘";
const DONE: &str = "Done|Fertig|OK|Terminé|Listo|Fine|Concluído|Gereed|Готово|完了|완료|完成";
