//! The values of an `intercept` step: its changes, and JSON, in which a scalar's spelling does decide its type.

use serde_json::{Number, Value};
use tapproof_plan::{Change, ChangeAction, Intercept};

use super::{
    form::Form,
    tree::{Data, Node, Pair, Read, same_word},
    vocabulary::{CHANGE, Kind},
    walk::{Context, Reader, typed},
};

impl Reader<'_> {
    pub(super) fn change(&self, node: &Node, cx: &Context) -> Read<Value> {
        let pairs = node.pairs().ok_or_else(|| node.not("a map with path and action"))?;
        let word = |word: &str, at: &Node| Node { place: at.place.clone(), data: Data::Scalar(word.into(), false) };
        // To YAML, the action `null` is no word at all.
        let named = pairs.iter().map(|pair| match same_word(&pair.key, "action") && pair.value.is_null() {
            true => Pair { value: word("null", &pair.value), ..pair.clone() },
            false => pair.clone(),
        });
        let implied = node.get("value").filter(|_| node.get("action").is_none());
        let node = node.with_pairs(named.chain(implied.map(|at| word("set", at).under("action"))));
        let form = Form::record("a change", CHANGE, &node)?;
        let fields = self.fields(&form, cx)?;
        let Change { action, value, .. } = typed(fields.clone(), &node)?;
        let is_length = |value: &Value| value.as_u64().is_some_and(|n| (1..=Change::LONGEST_TEXT).contains(&n));
        match (action, &value) {
            (_, None) if action.writes_value() => Err(node.error(format!("`{action}` needs a `value`"))),
            (ChangeAction::LongText, Some(value)) if !is_length(value) => Err(form
                .error_at("value", format!("the value of `long_text` is a length from 1 to {}", Change::LONGEST_TEXT))),
            (_, Some(_)) if !action.writes_value() && action != ChangeAction::LongText => {
                Err(form.error_at("value", format!("`{action}` takes no `value`")).hint("`set` writes one"))
            }
            _ => Ok(fields.into()),
        }
    }

    pub(super) fn json(&self, node: &Node, cx: &Context) -> Read<Value> {
        match &node.data {
            Data::Null => Ok(Value::Null),
            Data::List(items) => items.iter().map(|item| self.json(item, cx)).collect(),
            Data::Map(pairs) => pairs.iter().map(|pair| Ok((&*pair.key, self.json(&pair.value, cx)?))).collect(),
            Data::Scalar(text, false) if matches!(&**text, "true" | "false") => Ok((&**text == "true").into()),
            Data::Scalar(text, quoted) => match text.parse::<Number>().ok().filter(|_| !quoted) {
                Some(number) if number.is_f64() && !text.contains(['.', 'e', 'E']) => Err(node
                    .error("this number has too many digits to be kept exactly")
                    .hint("use the action `huge_number`, or give the whole `body` as text")),
                Some(number) => Ok(number.into()),
                None => self.scalar(Kind::AnyText, node, cx),
            },
        }
    }
}

/// Refuses an `intercept` that does nothing, or things that rule each other out.
pub(super) fn check(intercept: &Intercept, form: &Form) -> Read<()> {
    if intercept.drop && (intercept.answers() || !intercept.changes.is_empty()) {
        return Err(form.error_at("drop", "a dropped request has no response to change"));
    }
    if intercept.drop && intercept.forward {
        return Err(form.error_at("forward", "a dropped request is never forwarded"));
    }
    let is_withheld = intercept.method.as_deref().is_some_and(|method| intercept.withholds(method));
    if is_withheld && intercept.body.is_none() && !intercept.changes.is_empty() {
        let error = form.error_at("changes", "a write with a `status` is not sent, so it has no body to change");
        return Err(error.hint("give a `body`, or set `forward: true` to let the server carry out the request"));
    }
    if intercept.only_delays() && intercept.delay_ms.is_none() {
        let error = form.node.error("intercept needs `changes`, `status`, `body`, `delay_ms` or `drop`");
        return Err(error.hint("`watch_traffic` records requests without changing them"));
    }
    Ok(())
}
