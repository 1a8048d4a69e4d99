//! What is set rather than touched: native pickers, the orientation and the location.

use serde_json::{Value, json};
use tapproof_driver::Undelivered;
use tapproof_model::{error::Code, geometry::Size, plan::Orientation, screen::Element};

use crate::{
    cdp::{Fault, text},
    page::Pages,
};

pub(super) async fn select(pages: &Pages, element: &Element, value: &str) -> Result<(), Undelivered> {
    let tab = pages.front()?;
    let serial = element.key.as_ref().and_then(|key| key.split(':').next()?.parse().ok());
    let world = {
        let state = pages.state();
        let mut worlds = state.frames.values().flat_map(|frame| &frame.world);
        worlds.find(|world| Some(world.serial) == serial && state.answers(&world.frame)).cloned()
    };
    let world = world.ok_or_else(|| Undelivered::refused(Code::StaleObservation, "the picker's page has gone"))?;
    match pages.run(&world, "select", json!([element.key, value])).await {
        Ok(refused) if refused.is_object() => Err(Undelivered::refused(
            text(&refused["code"]).parse().unwrap_or(Code::Internal),
            text(&refused["message"]),
        )),
        outcome => pages.landed(&tab, outcome.map(drop)),
    }
}

pub(super) async fn turn(pages: &Pages, viewport: Size, orientation: Orientation) -> Result<(), Undelivered> {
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
