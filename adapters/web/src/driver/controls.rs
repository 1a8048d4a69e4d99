//! What is set rather than touched: pickers, scroll positions, the kind of screen and the location.

use serde_json::{Value, json};
use tapproof_driver::Undelivered;
use tapproof_plan::{Orientation, Viewport};
use tapproof_screen::Element;
use tapproof_types::{
    error::Code,
    geometry::{Point, Size},
};

use super::slider::Slider;
use crate::{
    cdp::{Fault, text},
    page::Pages,
    state::World,
};

/// Gives the place to tap, for a slider that is set in no other way.
pub(super) async fn select(pages: &Pages, element: &Element, value: &str) -> Result<Option<Point>, Undelivered> {
    let (world, answer) = operate(pages, element, "select", value).await?;
    let Some(takes_keys) = answer["takesKeys"].as_bool() else { return Ok(None) };
    let slider = Slider { pages, world: &world, key: element.key.as_deref().unwrap_or_default() };
    Ok(slider.set(value, takes_keys).await?.map(|(across, down)| element.bounds.at(across, down)))
}

/// Calls a function of the element's own document on it.
pub(super) async fn operate(
    pages: &Pages,
    element: &Element,
    function: &str,
    value: &str,
) -> Result<(World, Value), Undelivered> {
    let tab = pages.front()?;
    let serial = element.key.as_ref().and_then(|key| key.split(':').next()?.parse().ok());
    let world = {
        let state = pages.state();
        let mut worlds = state.frames.values().flat_map(|frame| &frame.world);
        worlds.find(|world| Some(world.serial) == serial && state.answers(&world.frame)).cloned()
    };
    let world = world.ok_or_else(|| Undelivered::refused(Code::StaleObservation, "the element's page has gone"))?;
    match pages.run(&world, function, json!([element.key, value])).await {
        Ok(refused) if refused["code"].is_string() => Err(Undelivered::refused(
            text(&refused["code"]).parse().unwrap_or(Code::Internal),
            text(&refused["message"]),
        )),
        Ok(answer) => Ok((world, answer)),
        Err(fault) => pages.landed(&tab, Err(fault)).map(|()| (world, Value::Null)),
    }
}

/// Moves the page itself, whatever lies under `from`. It says false for a page that draws its own lists.
pub(super) async fn scroll_window(pages: &Pages, from: Point, to: Point) -> Result<bool, Undelivered> {
    let tab = pages.front()?;
    let world = pages.world(&tab.id).await.map_err(Fault::not_sent)?;
    let by = json!({"x": from.x.saturating_sub(to.x), "y": from.y.saturating_sub(to.y)});
    match pages.run(&world, "scrollWindow", json!([by])).await {
        Ok(has_moved) => Ok(has_moved == true),
        Err(fault) => pages.landed(&tab, Err(fault)).map(|()| true),
    }
}

/// What is `None` stays as it is.
pub(super) async fn dress(pages: &Pages, viewport: Option<Viewport>, is_dark: Option<bool>) -> Result<(), Undelivered> {
    let is_changed = pages.state.send_if_modified(|state| {
        let own = &mut state.emulation;
        let before = (own.size, own.has_mouse, own.is_dark);
        (own.size, own.has_mouse) = viewport.map_or((own.size, own.has_mouse), |new| (new.size(), new.mouse));
        own.is_dark = is_dark.unwrap_or(own.is_dark);
        before != (own.size, own.has_mouse, own.is_dark)
    });
    if !is_changed {
        return Ok(());
    }
    let metrics = {
        let state = pages.state();
        state.frames.values().for_each(|frame| state.emulation.dress(&pages.cdp, &frame.session));
        state.emulation.metrics()
    };
    tell_tabs(pages, "Emulation.setDeviceMetricsOverride", metrics).await
}

pub(super) async fn turn(pages: &Pages, orientation: Orientation) -> Result<(), Undelivered> {
    let viewport = pages.state().emulation.size;
    let (short, long) = (viewport.width.min(viewport.height), viewport.width.max(viewport.height));
    pages.state.send_modify(|state| {
        state.emulation.size = match orientation {
            Orientation::Portrait => Size { width: short, height: long },
            Orientation::Landscape => Size { width: long, height: short },
        };
    });
    let metrics = pages.state().emulation.metrics();
    tell_tabs(pages, "Emulation.setDeviceMetricsOverride", metrics).await
}

pub(super) async fn locate(pages: &Pages, latitude: f64, longitude: f64) -> Result<(), Undelivered> {
    if !((-90.0..=90.0).contains(&latitude) && (-180.0..=180.0).contains(&longitude)) {
        return Err(Undelivered::refused(
            Code::InvalidRequest,
            format!("{latitude}, {longitude} is not a place on Earth"),
        ));
    }
    pages.state.send_modify(|state| state.emulation.location = Some((latitude, longitude)));
    let position = pages.state().emulation.position();
    tell_tabs(pages, "Emulation.setGeolocationOverride", position).await
}

/// Returns once the tab in front has drawn the change.
async fn tell_tabs(pages: &Pages, method: &str, params: Value) -> Result<(), Undelivered> {
    let tabs = pages.state().tabs.clone();
    let mut calls: Vec<_> = tabs.iter().map(|tab| pages.cdp.call(&tab.session, method, params.clone())).collect();
    let (Some(tab), Some(call)) = (tabs.last(), calls.pop()) else { return Ok(()) };
    let drawn = async {
        pages.answer(&tab.id, call).await?;
        pages.run(&pages.world(&tab.id).await?, "nextFrame", json!([])).await?;
        Ok::<_, Fault>(())
    };
    pages.landed(tab, drawn.await)
}
