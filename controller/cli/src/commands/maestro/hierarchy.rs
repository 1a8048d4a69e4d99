//! `maestro hierarchy`: a screen as the tree that flows search, in Maestro's forms.

use serde_json::{Map, Value, json};
use tapproof_client::api::Submission;
use tapproof_loader::{NoFiles, Options, maestro};
use tapproof_protocol::task::EvidenceKind;
use tapproof_screen::{
    Screen,
    query::{Node, State, View},
};
use tapproof_types::error::{Code, Error};

use super::{Devices, shards::find_devices};
use crate::{answer::Answer, context::Context};

pub(super) async fn run(wanted: &Devices, is_compact: bool, context: &Context) -> Result<Answer, Error> {
    let client = context.client();
    let device = find_devices(wanted, false, &client).await?.swap_remove(0);
    // Only a flow's task reads a page as Maestro does.
    let options =
        Options { platform: Some(device.info.platform), device: Some(device.full_name()), ..Options::default() };
    let mut plan = maestro::load("hierarchy", b"appId: any\n---\n[]", &options, &NoFiles)?;
    plan.app_id = None;
    plan.flow.iter_mut().for_each(|flow| flow.continues = true);
    let task_id = client.submit(Submission { plan, caller: "cli".to_owned(), ..Submission::default() }).await?.task_id;
    let result = client.wait(&task_id, None).await?.result;
    let unread = || Error::new(Code::EvidenceUnavailable, "the screen could not be read");
    let result = result.ok_or_else(unread)?;
    let read = result.evidence.iter().rfind(|own| own.kind == EvidenceKind::Hierarchy);
    let screen =
        parse(&client.evidence(&task_id, &read.ok_or(result.error.clone().unwrap_or_else(unread))?.id).await?.bytes)?;
    let tree = json(&screen);
    Ok(Answer::new(&tree, if is_compact { csv(&screen) } else { format!("{tree:#}") }).whole())
}

pub(super) fn parse(stored: &[u8]) -> Result<Screen, Error> {
    serde_json::from_slice(stored)
        .map_err(|error| Error::new(Code::EvidenceUnavailable, format!("a screen is damaged: {error}")))
}

pub(super) fn json(screen: &Screen) -> Value {
    let (view, depths) = view_with_depths(screen);
    let (mut children, mut top) = (vec![Vec::new(); view.nodes.len()], Vec::new());
    for (place, node) in view.nodes.iter().enumerate().rev() {
        let mut own =
            json!({"attributes": attributes(node), "children": Value::from_iter(children[place].drain(..).rev())});
        State::ALL
            .iter()
            .filter_map(|&state| Some((state, node.state(state)?)))
            .for_each(|(state, is_so)| own[state.as_str()] = is_so.into());
        node.parent.filter(|_| depths[place] < DEEPEST).map_or(&mut top, |parent| &mut children[parent]).push(own);
    }
    top.reverse();
    if top.len() == 1 { top.remove(0) } else { json!({"attributes": {}, "children": top}) }
}

fn csv(screen: &Screen) -> String {
    let (view, depths) = view_with_depths(screen);
    let row = |(place, node): (usize, &Node<'_>)| {
        let set = attributes(node)
            .into_iter()
            .filter_map(|(key, value)| Some(format!("{key}={}", value.as_str().filter(|own| !own.is_empty())?)));
        let cell = tapproof_screen::text::printable(&set.collect::<Vec<_>>().join("; ")).replace('"', "\"\"");
        format!(
            "\n{place},{},\"{cell}\",{}",
            depths[place],
            node.parent.map(|parent| parent.to_string()).unwrap_or_default()
        )
    };
    std::iter::once("element_num,depth,attributes,parent_num".to_owned())
        .chain(view.nodes.iter().enumerate().map(row))
        .collect()
}

fn view_with_depths(screen: &Screen) -> (View<'_>, Vec<usize>) {
    let (view, mut depths) = (View::of(screen), Vec::<usize>::new());
    view.nodes.iter().for_each(|node| depths.push(node.parent.map_or(0, |parent| depths[parent] + 1)));
    (view, depths)
}

fn attributes(node: &Node<'_>) -> Map<String, Value> {
    let (bounds, element) = (node.bounds, node.native);
    let named = [
        ("text", element.map_or(node.text(), |own| own.value.as_deref().or(own.text.as_deref())).or(Some(""))),
        ("hintText", element.and_then(|own| own.hint.as_deref())),
        ("accessibilityText", element.and_then(|own| own.label.as_deref())),
        ("resource-id", node.id),
    ];
    let place = format!("[{},{}][{},{}]", bounds.x, bounds.y, bounds.right(), bounds.bottom());
    named
        .into_iter()
        .chain([("bounds", Some(place.as_str()))])
        .filter_map(|(key, value)| Some((key.to_owned(), value?.into())))
        .collect()
}

/// What is nested deeper is listed at the top, since writing JSON takes stack for each level.
const DEEPEST: usize = 200;
