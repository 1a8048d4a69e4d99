//! OmniPilot's spellings, rewritten into ours before they are read. Nothing else knows of them.

use tapproof_plan::Key;

use super::{
    form::Table,
    scalar,
    tree::{Node, Pair, Read, same_word, short},
    vocabulary::Term,
};

/// `{custom: ...}` is a key if we know one by that name, else text to type. `screen_changed` loses its `from`,
/// the id of a snapshot in some other run.
pub(super) fn term(term: &'static Term, mut pairs: Vec<Pair>) -> (&'static Term, Vec<Pair>) {
    if term.name == "screen_changed" {
        pairs.retain(|pair| &*pair.key != "from");
    }
    if term.name != "press_key" {
        return (term, pairs);
    }
    for pair in &mut pairs {
        let custom = match &*pair.key {
            "custom" => Some(&pair.value),
            "key" if pair.value.pairs().is_some_and(|pairs| pairs.len() == 1) => pair.value.get("custom"),
            _ => None,
        };
        let Some(custom) = custom else { continue };
        let is_key = custom.text().is_some_and(|name| scalar::word(name, Key::WORDS).is_some());
        *pair = custom.under(if is_key { "key" } else { "text" });
        return (Table::Steps.find("input_text").filter(|_| !is_key).unwrap_or(term), pairs);
    }
    (term, pairs)
}

pub(super) fn is_tag(pair: &Pair) -> bool {
    &*pair.key == "kind"
}

/// A target or selector that is tagged with `kind`, without the tag. Any other is left as it is.
pub(super) fn untag(node: &Node) -> Read<Node> {
    let Some(tag) = node.pairs().and_then(|pairs| pairs.iter().find(|pair| is_tag(pair))) else {
        return Ok(node.clone());
    };
    let kind = tag.value.text().unwrap_or_default();
    let Some((_, renames)) = KINDS.iter().find(|(known, _)| same_word(kind, known)) else {
        return Err(tag
            .value
            .error(format!("unknown kind `{}`", short(kind)))
            .suggest(kind, KINDS.map(|(known, _)| known)));
    };
    let is_known = |pair: &&Pair| is_tag(pair) || renames.iter().any(|(theirs, _)| *theirs == &*pair.key);
    if let Some(stray) = node.pairs().unwrap_or_default().iter().find(|pair| !is_known(pair)) {
        let error = stray.place.error(format!("unknown key `{}` in kind `{kind}`", short(&stray.key)));
        return Err(error.suggest(&stray.key, renames.iter().map(|(theirs, _)| *theirs)));
    }
    let mut pairs = Vec::new();
    for (theirs, ours) in *renames {
        let value = node.get(theirs).ok_or_else(|| node.error(format!("kind `{kind}` needs `{theirs}`")))?;
        pairs.push(match (*ours, value.pairs()) {
            ("selector", _) => return untag(value),
            ("point", Some(point)) => {
                value.with_pairs(point.iter().filter(|pair| &*pair.key != "description").cloned()).under(ours)
            }
            _ => value.under(ours),
        });
    }
    Ok(node.with_pairs(pairs))
}

/// Each kind, with its keys and what we call them.
const KINDS: [(&str, &[(&str, &str)]); 8] = [
    ("element", &[("selector", "selector")]),
    ("point", &[("point", "point")]),
    ("identifier", &[("value", "id")]),
    ("text", &[("value", "text")]),
    ("text_contains", &[("value", "contains")]),
    ("label", &[("value", "label")]),
    ("role_and_text", &[("role", "role"), ("text", "text")]),
    ("index", &[("value", "nth")]),
];
