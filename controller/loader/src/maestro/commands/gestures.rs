//! Taps, swipes and scrolls.

use tapproof_plan::{
    Action,
    flow::{FlowAction, Spot},
};
use tapproof_screen::query::Query;
use tapproof_types::geometry::Direction;

use super::{Actions, Command};
use crate::{
    maestro::{
        args::{self, field},
        query::written,
    },
    tree::{Node, Read},
};

impl Command<'_> {
    pub(super) fn tap(&mut self) -> Read<Actions> {
        let selector = self.args.need("selector")?;
        let whole = |key| field(selector, key).map(args::whole).transpose();
        let flag = |key| field(selector, key).map_or(Ok(false), args::flag);
        let times =
            if self.args.name == "doubleTapOn" { 2 } else { whole("repeat")?.unwrap_or(1).max(1).unsigned_abs() };
        let is_long = self.args.name == "longPressOn";
        let verb = match times {
            _ if is_long => "Long press".to_owned(),
            1 => "Tap".to_owned(),
            2 => "Double tap".to_owned(),
            times => format!("Tap x{times}"),
        };
        whole("waitToSettleTimeoutMs")?;
        // Every tap waits for its target to be visible.
        flag("waitUntilVisible")?;
        let (at, name) = self.spot(selector)?;
        let delay_ms = whole("delay")?.and_then(|delay| delay.try_into().ok()).unwrap_or(100);
        let tap = FlowAction::Tap { at, times, delay_ms, is_long, again_if_unchanged: flag("retryTapIfNoChange")? };
        Ok((vec![Action::Flow(tap)], format!("{verb} on {name}")))
    }

    fn spot(&mut self, selector: &Node) -> Read<(Spot, String)> {
        let (shown, point) = (written(selector)?, field(selector, "point"));
        let is_point_alone = point.is_some() && shown == Query::default();
        let name = match point.map(args::text).transpose()? {
            Some(point) if is_point_alone => format!("point ({point})"),
            Some(point) => format!("{shown} at {point}"),
            None => shown.to_string(),
        };
        let query = (!is_point_alone).then(|| self.texts.query(selector)).transpose()?;
        Ok((Spot { query, point: point.map(|point| self.texts.of(point)).transpose()? }, name))
    }

    pub(super) fn swipe(&mut self) -> Read<Actions> {
        let args = self.args;
        let duration_ms = args.whole("duration")?.unwrap_or(400).max(0).unsigned_abs().into();
        let (action, description) = match (args.get("direction"), args.get("start"), args.get("end")) {
            (None, Some(start), Some(end)) => {
                let (from, to) = (corner(start)?, corner(end)?);
                if from.contains('%') != to.contains('%') {
                    return Err(end.error("`start` and `end` must both be in percent, or both in pixels"));
                }
                let description = format!("Swipe from ({from}) to ({to}) in {duration_ms} ms");
                (FlowAction::SwipeBetween { from, to, duration_ms }, description)
            }
            (Some(node), None, None) => {
                let direction = direction(node)?;
                let (from, how) = match args.get("from") {
                    Some(selector) => {
                        args::check_keys(&args.map, "direction from duration waitToSettleTimeoutMs label optional")?;
                        self.spot(selector).map(|(from, name)| (from, format!("on {name}")))?
                    }
                    None => (Spot::default(), format!("in {duration_ms} ms")),
                };
                let description = format!("Swiping in {} direction {how}", direction.as_str().to_uppercase());
                (FlowAction::Swipe { direction, from, duration_ms }, description)
            }
            _ => return Err(args.node.error("swipe needs either `direction`, or `start` and `end`")),
        };
        Ok((vec![Action::Flow(action)], description))
    }

    /// It is a check too, of what it has found.
    pub(super) fn scroll_until(&mut self) -> Read<Actions> {
        let (args, element) = (self.args, self.args.need("element")?);
        let direction = args.get("direction").map_or(Ok(Direction::Down), direction)?;
        self.timeout(20_000)?;
        let scroll = FlowAction::ScrollUntil {
            query: self.texts.query(element)?,
            direction,
            must_be_whole: args.whole("visibilityPercentage")?.is_none_or(|percent| percent >= 100),
            must_be_centred: args.flag("centerElement")?.unwrap_or(false),
        };
        let check = Action::Expect { criteria: self.texts.criteria(&[(element, true)])? };
        let description =
            format!("Scrolling {} until {} is visible", direction.as_str().to_uppercase(), written(element)?);
        Ok((vec![Action::Flow(scroll), check], description))
    }
}

fn direction(node: &Node) -> Read<Direction> {
    args::text(node)?.to_lowercase().parse().map_err(|_| node.not("UP, DOWN, LEFT or RIGHT"))
}

/// One end of a swipe, which takes no expression.
fn corner(node: &Node) -> Read<String> {
    let text = args::text(node)?;
    let sides: Option<Vec<i32>> = text.split(',').map(|side| side.replace('%', "").trim().parse().ok()).collect();
    match sides.as_deref() {
        Some([0..=100, 0..=100]) => Ok(text),
        Some([_, _]) if !text.contains('%') => Ok(text),
        _ => Err(node.not("a point such as 100,200 or 50%,90%")),
    }
}
