//! A flow's selectors and conditions.

use tapproof_plan::{Check, Criterion};
use tapproof_screen::query::{Query, Relation, State, Trait};
use tapproof_types::device::Platform;

use super::{
    args::{self, field},
    text::Texts,
};
use crate::tree::{Node, Read};

/// A `when` or a `while`.
#[derive(Default)]
pub(super) struct Condition<'n> {
    /// It names another platform.
    pub is_elsewhere: bool,
    /// The text under `true`.
    pub text: Option<String>,
    /// Each selector, with whether it must be visible.
    pub selectors: Vec<(&'n Node, bool)>,
    pub description: String,
}

impl<'n> Condition<'n> {
    pub(super) fn of(node: &'n Node, platform: Platform) -> Read<Self> {
        args::check_keys(node, "platform true visible notVisible label optional")?;
        let named = field(node, "platform").map(|own| match args::text(own)?.to_lowercase().parse() {
            Ok(named @ (Platform::Android | Platform::Ios | Platform::Web)) => Ok(named),
            _ => Err(own.not("Android, iOS or Web")),
        });
        let (named, selectors) = (named.transpose()?, selectors_of(node));
        let text = field(node, "true").map(args::text).transpose()?.map(|text| text.trim().to_owned());
        let mut parts = Vec::from_iter(named.map(|named| format!("Platform is {}", named.as_str().to_uppercase())));
        parts.extend(describe(&selectors)?.into_iter().chain(text.as_ref().map(|text| format!("{text} is true"))));
        let own = if platform == Platform::Mock { Platform::Android } else { platform };
        let description = field(node, "label").map_or(Ok(parts.join(" and ")), args::text)?;
        Ok(Self { is_elsewhere: named.is_some_and(|named| named != own), text, selectors, description })
    }
}

/// The `visible` and `notVisible` of a map.
pub(super) fn selectors_of(map: &Node) -> Vec<(&Node, bool)> {
    [("visible", true), ("notVisible", false)]
        .into_iter()
        .filter_map(|(key, is_so)| Some((field(map, key)?, is_so)))
        .collect()
}

pub(super) fn describe(selectors: &[(&Node, bool)]) -> Read<Vec<String>> {
    let each = |&(node, is_visible): &(&Node, bool)| {
        Ok(Check::Visible { query: written(node)?.into(), is_visible }.to_string())
    };
    selectors.iter().map(each).collect()
}

/// A selector with its texts as they stand, for a description.
pub(super) fn written(node: &Node) -> Read<Query> {
    read(node, &mut str::to_owned)
}

impl Texts<'_> {
    pub(super) fn query(&mut self, node: &Node) -> Read<Query> {
        read(node, &mut |text| self.template(text))
    }

    pub(super) fn criteria(&mut self, selectors: &[(&Node, bool)]) -> Read<Vec<Criterion>> {
        let each = |&(node, is_visible): &(&Node, bool)| {
            Ok(Check::Visible { query: self.query(node)?.into(), is_visible }.into())
        };
        selectors.iter().map(each).collect()
    }
}

fn read(node: &Node, template: &mut dyn FnMut(&str) -> String) -> Read<Query> {
    if node.text().is_some() {
        return Ok(Query { text_regex: Some(template(&args::respelt(node)?)), ..Query::default() });
    }
    node.pairs().ok_or_else(|| node.not("a text, or a selector"))?;
    args::check_keys(node, KEYS)?;
    let mut text = |key| field(node, key).map(|own| Ok(template(&args::respelt(own)?))).transpose();
    let (text_regex, id_regex, css, index) = (text("text")?, text("id")?, text("css")?, text("index")?);
    let whole = |key| field(node, key).map(args::whole).transpose();
    let (width, height, tolerance) = (whole("width")?, whole("height")?, whole("tolerance")?.unwrap_or(0));
    let mut query = Query { text_regex, id_regex, css, index, width, height, tolerance, ..Query::default() };
    if let Some(traits) = field(node, "traits") {
        let read = |word: &str| {
            word.to_lowercase().replace('_', "-").parse::<Trait>().map_err(|_| traits.not("text, square or long-text"))
        };
        query.traits = args::text(traits)?.split_whitespace().map(read).collect::<Read<_>>()?;
    }
    for (&state, value) in State::ALL.iter().filter_map(|state| Some((state, field(node, state.as_str())?))) {
        query.states.push((state, args::flag(value)?));
    }
    for (&relation, value) in
        Relation::ALL.iter().filter_map(|relation| Some((relation, field(node, relation.as_str())?)))
    {
        let others =
            if relation == Relation::ContainsDescendants { args::list(value)? } else { std::slice::from_ref(value) };
        for other in others {
            query.relations.push((relation, read(other, template)?));
        }
    }
    Ok(query)
}

const KEYS: &str = "text id css index width height tolerance traits enabled selected checked focused below above leftOf rightOf \
                    containsChild containsDescendants childOf point start end repeat delay retryTapIfNoChange waitUntilVisible \
                    waitToSettleTimeoutMs label optional";
