//! `observe`: the screen now, as much or as little of it as was asked for.

use std::sync::Arc;

use data_encoding::BASE64;
use rmcp::model::ContentBlock;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use tapproof_client::api::{About, Device, Extras};
use tapproof_protocol::Observation;
use tapproof_screen::{
    Read, Tree,
    outline::add_reach,
    short_id,
    text::{fold_case, printable, quote},
};
use tapproof_types::error::{Code, Error};

use crate::{
    arguments::Arguments,
    call::{Answer, Call, bad_argument, reply},
    common_arguments::{Screenshot, WhichDevice},
    listing::{Line, Listing, Page},
    picture,
};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Observe {
    /// Only lines that contain this
    find: Option<String>,
    /// Only this ref or #id and what is inside it
    within: Option<String>,
    /// Only what changed since you last saw it: + new, ~ changed, - gone
    changes: bool,
    /// Lines to skip, for the next page
    offset: usize,
    /// The most lines to give
    limit: Option<usize>,
    /// json gives every element, with its bounds and the point to tap
    format: Format,
    /// Also read pixels, for a canvas or game
    vision: bool,
}

#[derive(Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Format {
    #[default]
    Text,
    Json,
}

pub(crate) async fn observe(call: &Call<'_>, arguments: &Arguments) -> Answer {
    let server = call.server;
    let (asked, device): (Observe, WhichDevice) = (arguments.read()?, arguments.read()?);
    let (wants_picture, as_json) = (arguments.read::<Screenshot>()?.include_screenshot, asked.format == Format::Json);
    if as_json && asked.changes {
        return Err(bad_argument("changes: they are given only as text").hint("leave out `format` or `changes`"));
    }
    let session = Some(server.hold_for(&call.session));
    let extras = Extras { screenshot: wants_picture, vision: asked.vision };
    let About { device, value: observation } = server.client.observe_with(device.request(), extras, session).await?;
    let filter = Filter::of(&asked, &observation)?;
    let page =
        Page { offset: asked.offset, limit: asked.limit.unwrap_or(usize::MAX), bytes: server.settings.observe_bytes };
    let listing = Arc::new(Listing::of(&observation.screen, &observation.refs));
    let before = server.listings.put((call.session.clone(), device.full_name()), listing.clone());

    let text = if as_json {
        elements(&device, &observation, &filter, page).to_string()
    } else {
        let mut view = listing.view(before.as_deref().filter(|_| asked.changes));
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
    fn of(asked: &Observe, observation: &'a Observation) -> Result<Self, Error> {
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
        let within = asked.within.as_deref().map(locate).transpose()?;
        Ok(Self { observation, folded: asked.find.as_deref().map(fold_case), within })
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
    let (mut document, tree) = (json!(screen), Tree::new(screen));
    let all = std::mem::take(&mut document["elements"]);
    let numbered = all.as_array().into_iter().flatten().enumerate().map(|(index, element)| {
        let mut element = element.clone();
        (element["index"], element["ref"]) = (index.into(), json!(refs.get(index)));
        add_reach(&mut element, &tree, refs, index);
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
