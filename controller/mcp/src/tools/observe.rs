//! `observe`: the screen now, as much or as little of it as was asked for.

use std::sync::Arc;

use data_encoding::BASE64;
use rmcp::model::ContentBlock;
use serde_json::{Value, json};
use tapproof_engine::api::{About, Device, Extras};
use tapproof_model::{
    error::{Code, Error},
    protocol::Observation,
    screen::{Read, short_id},
    text::{fold_case, printable, quote},
};

use crate::{
    arguments::Arguments,
    call::{Answer, Call, bad_argument, reply},
    look::{Line, Look, Page},
    picture,
};

pub(crate) async fn observe(call: &Call<'_>, arguments: &Arguments) -> Answer {
    let server = call.server;
    let (wants_picture, as_json) = (arguments.flag("include_screenshot"), arguments.text("format") == Some("json"));
    if as_json && arguments.flag("changes") {
        return Err(bad_argument("changes: they are given only as text").hint("leave out `format` or `changes`"));
    }
    let session = Some(server.hold_for(&call.session));
    let extras = Extras { screenshot: wants_picture, vision: arguments.flag("vision") };
    let About { device, value: observation } = server.client.observe_with(arguments.device(), extras, session).await?;
    let filter = Filter::of(arguments, &observation)?;
    let page = Page {
        offset: arguments.count("offset").unwrap_or(0),
        limit: arguments.count("limit").unwrap_or(usize::MAX),
        bytes: server.settings.observe_bytes,
    };
    let look = Arc::new(Look::of(&observation.screen, &observation.refs));
    let before = server.looks.put((call.session.clone(), device.full_name()), look.clone());

    let text = if as_json {
        elements(&device, &observation, &filter, page).to_string()
    } else {
        let mut view = look.view(before.as_deref().filter(|_| arguments.flag("changes")));
        view.heading = format!("{}: {}", printable(&device.full_name()), view.heading);
        view.narrow(|line| filter.passes(line.index, &line.text));
        view.page(page, |next| format!("pass offset={next}, or narrow with find or within")).join("\n")
    };
    let picture = if wants_picture { Some(screenshot(call, &observation).await) } else { None };
    let mut reply = reply(text, picture);
    reply.is_error = Some(matches!(observation.screen.read, Read::Unavailable | Read::Timeout));
    Ok(reply.into())
}

struct Filter<'a> {
    observation: &'a Observation,
    folded: Option<String>,
    within: Option<usize>,
}

impl<'a> Filter<'a> {
    fn of(arguments: &Arguments, observation: &'a Observation) -> Result<Self, Error> {
        let locate = |name: &str| {
            let has_id = |id: &str| [id, short_id(id)].contains(&name.trim_start_matches('#'));
            let by_ref = observation.refs.iter().position(|reference| reference == name);
            let mut elements = observation.screen.elements.iter();
            by_ref
                .or_else(|| elements.position(|element| element.identifier.as_deref().is_some_and(has_id)))
                .ok_or_else(|| {
                    Error::new(Code::StaleObservation, format!("within: {} is not on the screen now", quote(name)))
                        .hint("observe without it, and use a ref from that screen")
                })
        };
        let within = arguments.text("within").map(locate).transpose()?;
        Ok(Self { observation, folded: arguments.text("find").map(fold_case), within })
    }

    /// What has gone has no place on this screen, so nobody can say that it was not inside.
    fn passes(&self, index: Option<usize>, text: &str) -> bool {
        let is_inside = |(index, outer)| index == outer || self.observation.screen.is_inside(index, outer);
        index.zip(self.within).is_none_or(is_inside)
            && self.folded.as_ref().is_none_or(|wanted| fold_case(text).contains(wanted))
    }
}

/// The stored form of a screen, with a page of its elements. Each has its `index`, which is what `parent` names.
fn elements(device: &Device, Observation { screen, refs, .. }: &Observation, filter: &Filter<'_>, page: Page) -> Value {
    let mut document = json!(screen);
    let all = std::mem::take(&mut document["elements"]);
    let numbered = all.as_array().into_iter().flatten().enumerate().map(|(index, element)| {
        let mut element = element.clone();
        (element["index"], element["ref"]) = (index.into(), json!(refs.get(index)));
        (Line { index: Some(index), text: element.to_string() }, element)
    });
    let (lines, matching): (Vec<Line>, Vec<Value>) =
        numbered.filter(|(line, _)| filter.passes(line.index, &line.text)).unzip();
    let shown = Page { bytes: page.bytes.saturating_mul(JSON_IS_LONGER), ..page }.of(&lines);
    (document["device_id"], document["node"]) = (json!(device.info.id), json!(device.node));
    (document["platform"], document["total"]) = (json!(device.info.platform), lines.len().into());
    document["next_offset"] = json!((shown.end < lines.len()).then_some(shown.end));
    document["elements"] = json!(matching[shown]);
    document
}

async fn screenshot(call: &Call<'_>, observation: &Observation) -> ContentBlock {
    let bytes = observation.screenshot.as_ref().and_then(|picture| BASE64.decode(picture.base64.as_bytes()).ok());
    picture::block(call.server, bytes).await
}

const JSON_IS_LONGER: usize = 4;
