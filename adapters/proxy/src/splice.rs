//! Edits JSON as text, so that everything else keeps its order, its digits, its escapes and its spacing.

use std::{fmt, ops::Range};

use serde::{
    Deserializer,
    de::{MapAccess, SeqAccess, Visitor},
};
use serde_json::{Value, value::RawValue};
use tapproof_model::traffic::Part;

pub(crate) struct Edit {
    pub place: Vec<Part>,
    /// The JSON to put there, making the keys that lead to it; or nothing, to delete it.
    pub text: Option<String>,
}

/// No edit's place may be inside another's. Nothing if the text is not JSON.
pub(crate) fn splice(text: &str, mut edits: Vec<Edit>) -> Option<String> {
    edits.sort_by(|a, b| a.place.cmp(&b.place));
    let mut out = String::with_capacity(text.len());
    rewrite(text, &edits, 0, &mut out).map(|()| out)
}

/// A key with its value, or an item.
struct Member {
    part: Part,
    start: usize,
    value: Range<usize>,
}

/// Writes one value. The edits are sorted, and all lead to it with their first `depth` parts.
fn rewrite(text: &str, edits: &[Edit], depth: usize, out: &mut String) -> Option<()> {
    if edits.first()?.place.len() == depth {
        out.push_str(edits[0].text.as_deref().unwrap_or_default());
        return Some(());
    }
    let members = serde_json::Deserializer::from_str(text).deserialize_any(Members(text)).ok()?;
    let groups: Vec<&[Edit]> = edits.chunk_by(|a, b| a.place[depth] == b.place[depth]).collect();
    let mut unplaced = vec![true; groups.len()];
    let closing = text.trim_end().len().checked_sub(1)?;
    let mut end = members.first().map_or(closing, |first| first.start);
    out.push_str(&text[..end]);
    let mut is_first = true;
    for member in &members {
        let joint = &text[std::mem::replace(&mut end, member.value.end)..member.start];
        let group = groups.binary_search_by(|group| group[0].place[depth].cmp(&member.part)).ok();
        let group = group.inspect(|&index| unplaced[index] = false).map(|index| groups[index]);
        if group.is_some_and(|group| group[0].place.len() == depth + 1 && group[0].text.is_none()) {
            continue;
        }
        if !std::mem::take(&mut is_first) {
            out.push_str(joint);
        }
        out.push_str(&text[member.start..member.value.start]);
        match group {
            Some(group) => rewrite(&text[member.value.clone()], group, depth + 1, out)?,
            None => out.push_str(&text[member.value.clone()]),
        }
    }
    for (group, _) in groups.iter().zip(unplaced).filter(|(_, unplaced)| *unplaced) {
        let Part::Key(key) = &group[0].place[depth] else { return None };
        out.push_str(if std::mem::take(&mut is_first) { "" } else { "," });
        out.push_str(&format!("{}:", Value::from(key.as_str())));
        rewrite("{}", group, depth + 1, out)?;
    }
    out.push_str(&text[end..]);
    Some(())
}

/// Lists the members of the object or array that is this text.
struct Members<'t>(&'t str);

impl Members<'_> {
    fn span(&self, raw: &RawValue) -> Range<usize> {
        let start = raw.get().as_ptr().addr() - self.0.as_ptr().addr();
        start..start + raw.get().len()
    }
}

impl<'t> Visitor<'t> for Members<'t> {
    type Value = Vec<Member>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object or an array")
    }

    fn visit_map<A: MapAccess<'t>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut members = Vec::new();
        while let Some((key, value)) = map.next_entry::<&RawValue, &RawValue>()? {
            let part = Part::Key(serde_json::from_str(key.get()).map_err(serde::de::Error::custom)?);
            members.push(Member { part, start: self.span(key).start, value: self.span(value) });
        }
        Ok(members)
    }

    fn visit_seq<A: SeqAccess<'t>>(self, mut items: A) -> Result<Self::Value, A::Error> {
        let mut members = Vec::new();
        while let Some(value) = items.next_element::<&RawValue>()?.map(|raw| self.span(raw)) {
            members.push(Member { part: Part::Index(members.len()), start: value.start, value });
        }
        Ok(members)
    }
}
