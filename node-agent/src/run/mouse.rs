//! What only a mouse does: its other buttons, hovering, and the wheel.

use std::time::Duration;

use tapproof_driver::Primitive;
use tapproof_plan::Button;
use tapproof_screen::{
    Role,
    act::{Aim, Use},
    selector::Target,
};
use tapproof_types::geometry::Direction;

use super::{
    Run,
    act::{Failure, aim},
    read::LiveScreen,
    touch::Touch,
};

impl Run<'_> {
    pub(super) async fn click(
        &mut self,
        target: &Target,
        button: Button,
        times: u32,
        hold: Option<Duration>,
    ) -> Result<String, Failure> {
        let plan = |live: &LiveScreen| {
            let aim = aim(live, target, Use::Tap)?;
            let element = aim.element.filter(|_| matches!(target, Target::Element(_)));
            let key = element.and_then(|index| live.real.elements[index].key.clone());
            let click = Primitive::Click { point: aim.point, button, times, hold, key };
            Ok(Some(Touch::new(format!("{button}-click"), click).at(aim, target, true)))
        };
        Ok(self.act(plan).await?.0)
    }

    pub(super) async fn hover(&mut self, target: &Target) -> Result<String, Failure> {
        let plan = |live: &LiveScreen| {
            let aim = aim(live, target, Use::Place)?;
            Ok(Some(Touch::new("hover over", Primitive::Hover { point: aim.point }).at(aim, target, false)))
        };
        Ok(self.act(plan).await?.0)
    }

    /// With no target, the wheel turns over the main list, else the top window, else the middle of the screen.
    pub(super) async fn wheel(
        &mut self,
        target: Option<&Target>,
        direction: Direction,
        notches: u32,
    ) -> Result<String, Failure> {
        let touch = |aim: Aim| Touch {
            aim: Some(aim),
            ..Touch::new(format!("scroll {direction}"), Primitive::Wheel { point: aim.point, direction, notches })
        };
        if target.is_some() {
            return self.gesture(target, |aim, _| touch(aim)).await;
        }
        self.clear_the_way().await?;
        let plan = |live: &LiveScreen| {
            let tree = live.tree();
            let window = || live.real.elements.iter().rposition(|element| element.role == Role::Window);
            let list = tree.lists().first().copied().or_else(window);
            let area = list.map_or(live.real.size.rect(), |list| tree.scroll_area(list));
            Ok(Some(touch(Aim { element: None, point: area.centre(), area })))
        };
        Ok(self.act(plan).await?.0)
    }
}
